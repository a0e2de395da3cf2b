# One change at a time to a candidate recipe. `scripts/recipe.py ablate` makes the shards that this
# names, and runs it with `batfm sweep`.
extends: laptop
out: runs
data:
  shards: shards
  workers: 0
moco:
  temperature: 0.15
probe: {folds: 5, every_epochs: 1000, baselines: false}
trainer: {max_steps: 500, log_every_steps: 50, checkpoint_every_steps: 500}
grid:
  seed: [0, 1, 2]
variants:
  grid-1ms: {data.shards: shards-1ms}
  grid-40dB: {data.shards: shards-40dB}
  even-patches: {data.shards: shards-even}
  plain-front-end: {model.front_end: plain}
  window-112: {model.window: 112}
  global-pooling: {model.pooling: global}
  zero-residuals: {model.zero_residuals: true}
  imagenet-start: {model.init: imagenet}
  one-patch-pairs: {augment.same_recording: 0}
  no-noise-mix: {augment.noise_mix: 0}
  no-eq: {augment.eq: 0}
  no-air: {augment.distance: 0, augment.absorption: 0, augment.reverb: 0}
  no-pitch-change: {augment.frequency_scale: 0}
  strength-1_3: {augment.strength: 1.3}
  temperature-0_07: {moco.temperature: 0.07}
  temperature-0_3: {moco.temperature: 0.3}
  momentum-0_99: {moco.momentum: 0.99}
  queue-144: {moco.queue_size: 144}
  head-2048: {moco.head_hidden_dim: 2048}
  lr-0_0005: {optimizer.lr: 0.0005}
  sgd: {optimizer.name: sgd, optimizer.lr: 0.1, optimizer.weight_decay: 0.0005}
