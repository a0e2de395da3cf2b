out: /data/bats/stored/moco
seed: 0
defaults: 2
method: moco
data:
  shards: /data/bats/stored/shards
  val_shards: null
  batch_size: 4
  workers: null
  cache: null
  copy_to_cache: false
  one_patch_a_recording: false
  val_samples: 2048
model:
  backbone: test_efficientnet
  init: random
  zero_residuals: false
  front_end: call
  window: 64
  input_size: 56
  vit_patch: null
  vit_depth: null
  pooling: time
augment:
  backend: torch
  strength: 1.0
  same_recording: 0.9
  time_shift: 0.12
  time_stretch: 0.15
  frequency_shift: 0.01
  frequency_scale: 0.03
  distance: 0.7
  absorption: 0.75
  reverb: 0.6
  gain: 0.4
  contrast: 0.4
  eq: 0.35
  fade: 0.12
  noise_mix: 0.8
  echo: 0.5
  top_cut: 0.25
  blur: 0.3
  gaussian_noise: 0.3
  mask: 0.3
moco:
  temperature: 0.07
  momentum: 0.95
  queue_size: 1024
  head_hidden_dim: 8
  head_dim: 8
data2vec:
  masks: 3
  masked_share: 0.7
  block: 3
  top_layers: 4
  decoder_layers: 2
  momentum: 0.99
autoencoder:
  latent_dim: 128
  perceptual: 0.0
  perceptual_backbone: resnet18
  perceptual_init: imagenet
optimizer:
  name: adamw
  lr: 0.002
  weight_decay: 0.05
  momentum: 0.9
  warmup_steps: 1000
probe:
  manifest: null
  target: label
  group_by: null
  every_epochs: 5
  folds: 1
  baselines: true
  patience: null
trainer:
  max_epochs: null
  max_steps: 20
  accelerator: cpu
  devices: 1
  precision: fp32
  compile: null
  cuda_graphs: true
  checkpoint_every_steps: 100
  log_every_steps: 10
  val_every_epochs: 1
slurm:
  account: null
  partition: null
  qos: null
  constraint: null
  nodes: 1
  cpus_per_device: null
  memory: null
  minutes: 240
