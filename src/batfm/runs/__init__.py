"""The run folder, its checkpoints, and the migration of those of earlier releases."""
