extends: resnet18
model:
  backbone: mobilenetv2_100
