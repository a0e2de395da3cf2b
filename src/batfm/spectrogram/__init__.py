"""Audio or image → uint8 spectrogram → calls → patches."""
