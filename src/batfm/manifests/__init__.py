"""Manifests, a job's inputs, groups and times, and the driver of batch jobs."""
