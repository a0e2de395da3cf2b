"""Calls in a spectrogram: finding and measuring them, patches and passes."""
