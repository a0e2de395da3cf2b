# A small transformer, trained by masked distillation in minutes on two cores.
extends: laptop
method: data2vec
model:
  backbone: vit_tiny_patch16_224
  vit_patch: 8
  vit_depth: 4
augment:
  same_recording: 0
  strength: 0.5
optimizer:
  lr: 0.001
