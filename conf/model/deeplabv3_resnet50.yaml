defaults:
  - fcn_resnet50
  - _self_
name: deeplabv3_resnet50
