dice:
  _target_: segment.training.losses.Dice
  weight: 1.0
