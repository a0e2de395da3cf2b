extends: resnet18
model:
  backbone: mobilenetv3_large_100
