# batfm's own recipe at full size, for a GPU.
data:
  batch_size: 256
model:
  backbone: resnet18
trainer:
  max_epochs: 100
  log_every_steps: 50
  checkpoint_every_steps: 1000
