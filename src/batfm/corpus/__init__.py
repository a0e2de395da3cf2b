"""Steps from manifest to manifest: catalog, split, precomputed spectrograms."""
