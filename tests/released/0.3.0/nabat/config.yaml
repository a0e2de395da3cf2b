out: /data/bats/stored/nabat
seed: 0
defaults: 1
method: moco
data:
  shards: /data/bats/stored/shards
  val_shards: null
  batch_size: 4
  workers: 0
  cache: null
  copy_to_cache: false
  one_patch_a_recording: true
  val_samples: 2048
model:
  backbone: test_efficientnet
  init: random
  zero_residuals: true
  front_end: plain
  window: 64
  input_size: 56
  vit_patch: null
  vit_depth: null
  pooling: global
augment:
  backend: torch
  strength: 1.0
  same_recording: 0.0
  time_shift: 0.2
  time_stretch: 0.15
  frequency_shift: 0.02
  frequency_scale: 0.0
  distance: 0.0
  absorption: 0.0
  reverb: 0.0
  gain: 0.3
  contrast: 0.3
  eq: 0.0
  fade: 0.0
  noise_mix: 0.5
  echo: 0.0
  top_cut: 0.0
  blur: 0.5
  gaussian_noise: 1.0
  mask: 1.0
moco:
  temperature: 0.1
  momentum: 0.999
  queue_size: 4096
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
  name: sgd
  lr: 0.01
  weight_decay: 0.0
  momentum: 0.9
  warmup_steps: 0
probe:
  manifest: null
  target: label
  group_by: null
  every_epochs: 10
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
  checkpoint_every_steps: 1000
  log_every_steps: 50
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
