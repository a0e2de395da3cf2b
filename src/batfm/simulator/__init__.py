"""Simulated recordings whose species, calls and buzzes are known."""
