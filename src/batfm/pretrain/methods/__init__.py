"""The pretraining methods, each a `LightningModule`."""
