"""The grid, and the source that turns audio or an image into a spectrogram on it."""
