"""Steps from manifest to manifest: catalog, sample, split, stage and spectrograms."""
