"""HTML pages, their charts, and the diagnosis of a run."""
