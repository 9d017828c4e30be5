# Trains from scratch, so it needs no download.
_target_: segment.models.segnet.MobileNetSegNet
weights: null
recipe:
  side: 96
  zoom: [1.0, 4.0]
  detail: 0.55 # it sees little context, and zooming in takes more of that away
  lr: 0.004
