extends: resnet18
model:
  backbone: efficientnet_b0
