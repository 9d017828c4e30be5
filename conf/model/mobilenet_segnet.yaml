# Trains from scratch, so it needs no download.
_target_: segment.models.segnet.MobileNetSegNet
weights: null
recipe:
  side: 96
  zoom: [1.0, 3.0]
  lr: 4e-3
