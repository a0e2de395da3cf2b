"""Spectrograms stored as images: batfm's own, which carry their grid, and other tools'."""
