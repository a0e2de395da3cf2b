"""A classifier from a few labels: features, the head, `fit` and `predict`."""
