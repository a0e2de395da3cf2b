"""Embeddings, the linear probe, health metrics and reports."""
