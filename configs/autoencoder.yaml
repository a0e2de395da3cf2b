# A denoising autoencoder, in minutes on two cores. autoencoder.perceptual=0.1 adds a perceptual loss.
extends: laptop
method: autoencoder
augment:
  same_recording: 0
  strength: 0.7
