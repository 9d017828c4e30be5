# One of the other models, with its scale and recipe, chosen from the data, the device and minutes.
_target_: auto
recipe:
  lr: chosen
  backbone_lr_scale: chosen
  class_weights: chosen
