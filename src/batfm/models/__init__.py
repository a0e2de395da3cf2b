"""Backbones, and the encoder that every later step loads."""
