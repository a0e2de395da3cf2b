# The NABat campaign: MoCo on MobileNetV2, one patch a file, both views from that patch.
# Its MoCo and augmentation settings were not published, so these are a reconstruction.
data:
  batch_size: 256
  workers: 16
  one_patch_a_recording: true
model:
  backbone: mobilenetv2_100
  front_end: plain
  zero_residuals: true
  pooling: global
augment:
  same_recording: 0
  time_shift: 0.2
  time_stretch: 0.15
  frequency_shift: 0.02
  gain: 0.3
  contrast: 0.3
  blur: 0.5
  gaussian_noise: 1
  mask: 1
  noise_mix: 0.5
  frequency_scale: 0
  distance: 0
  absorption: 0
  reverb: 0
  eq: 0
  fade: 0
  echo: 0
  top_cut: 0
moco:
  temperature: 0.1
  momentum: 0.999
  queue_size: 4096
  head_dim: 128
optimizer:
  name: sgd
  lr: 0.01
  momentum: 0.9
  weight_decay: 0
  warmup_steps: 0
probe:
  every_epochs: 10
trainer:
  max_epochs: 100
  log_every_steps: 50
  checkpoint_every_steps: 1000
