"""A classifier from a few labels: features and their cache, the head, `fit` and `predict`."""
