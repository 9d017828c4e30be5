focal:
  _target_: segment.training.losses.Focal
  weight: 1.0 # of this term in the sum
  gamma: 2.0 # how much less the easy pixels count
