"""Self-supervised training: `train`, its settings and its parts."""
