# @package _global_
# The reference fcn_resnet50 recipe.
defaults:
  - override /model: fcn_resnet50
  - override /data: voc2012
  - override /optimizer: adam
  - override /scheduler: constant
  - override /loss: ce
  - override /augment: none

epochs: 20
validate_every: 1
monitor: loss
model:
  recipe:
    loss_stride: 1
data:
  size: [320, 480]
  resize: stretch
  zoom: 1.36 # what the average crop, 54% of the area, is enlarged by
  batch_size: 16
optimizer:
  lr: 1e-4
  backbone_lr_scale: 1.0
  weight_decay: 5e-4
loss:
  cross_entropy:
    per_image: true
augment:
  area: [0.08, 1.0]
  aspect: 1.3333
