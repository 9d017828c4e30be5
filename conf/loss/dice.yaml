dice:
  _target_: segment.training.losses.Dice
  weight: 1.0 # of this term in the sum
