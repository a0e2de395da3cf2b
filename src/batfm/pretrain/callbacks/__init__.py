"""Lightning callbacks, and a run folder's logger."""
