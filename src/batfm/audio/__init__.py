"""Read recordings and their metadata."""
