features:
  views: auto
  disk_gb: 20
model:
  weights: null
  recipe:
    minutes: 2
    side: 224
    zoom:
    - 1.15
    - 4.0
    detail: 0.75
    batch_size: 8
    lr: 0.002
    backbone_lr_scale: 1.0
    class_weights: auto
    loss_stride: 4
  _target_: segment.models.fpn.TimmFPN
  encoder: lcnet_035
  width: 16
  fine: 4
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
  limit_val_batches: null
  deterministic: null
  enable_progress_bar: true
  profiler: null
epochs: 30
minutes: null
seed: 0
init_from: null
teacher: null
resume: null
trust: false
monitor: miou
monitor_mode: auto
patience: null
validate_every: 7
compile: false
callbacks: null
output: null
data:
  root: /tmp/format2/shapes
  images: null
  masks: null
  layout: null
  unlabelled: null
  negatives: false
  sparse: false
  classes: null
  colours: null
  map: null
  keep: null
  ignore_index: auto
  binary: false
  encoding: auto
  field: null
  bands:
  - 3
  - 1
  black: auto
  white: auto
  exif: true
  train_split: null
  val_split: null
  val_ratio: 0.33
  split_seed: 0
  folds: null
  fold: 0
  group: null
  size:
  - 64
  - 64
  resize: auto
  zoom: 1
  batch_size: 4
  workers: auto
  cache_gb: 2
optimizer:
  _target_: torch.optim.SGD
  lr: 0.03
  backbone_lr_scale: 1.0
  momentum: 0.9
  weight_decay: 0.0001
scheduler:
  _target_: segment.training.schedules.Polynomial
  warmup: 0.05
  power: 0.9
loss:
  cross_entropy:
    _target_: segment.training.losses.CrossEntropy
    weight: 1.0
    class_weights: auto
    per_image: false
  dice:
    _target_: segment.training.losses.Dice
    weight: 1.0
augment:
  scale:
  - 0.8
  - 1.3
  scale_probability: 1.0
  aspect: 1.15
  area: null
  focus: 0.5
  rotate: 0
  shear: 0
  horizontal_flip: auto
  vertical_flip: 0.0
  colour: 0.15
  transforms: []
logger:
  _target_: lightning.pytorch.loggers.CSVLogger
precision: auto
