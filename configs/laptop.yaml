# Minutes on two cores: a small network on half-size patches.
data:
  batch_size: 48
model:
  backbone: resnet18
  input_size: 112
moco:
  queue_size: 1024
  head_hidden_dim: 512
probe:
  every_epochs: 5
trainer:
  max_steps: 1000
  checkpoint_every_steps: 100
