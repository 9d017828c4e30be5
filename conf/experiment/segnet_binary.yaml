# @package _global_
# The reference MobileNet-SegNet recipe. Give data.root=, or data=voc2012 data.keep=[aeroplane].
defaults:
  - override /model: mobilenet_segnet
  - override /data: binary
  - override /optimizer: adam
  - override /scheduler: constant
  - override /loss: ce
  - override /augment: none

epochs: 20
validate_every: 1
model:
  recipe:
    loss_stride: 1
data:
  size: [416, 416]
  resize: stretch
  zoom: 1.0
  batch_size: 1
optimizer:
  lr: 1e-4
augment:
  rotate: 5
  shear: 15
  horizontal_flip: 0.5
  vertical_flip: 0.5
  scale: [1.118, 1.118] # shows 80% of the area
  scale_probability: 0.5
