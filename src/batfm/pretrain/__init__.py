"""The MoCo module, its callbacks and the training run."""
