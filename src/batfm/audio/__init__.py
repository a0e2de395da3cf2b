"""Read recordings and their metadata, and simulate recordings with known calls."""
