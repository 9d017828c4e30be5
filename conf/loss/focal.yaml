focal:
  _target_: segment.training.losses.Focal
  weight: 1.0
  gamma: 2.0
