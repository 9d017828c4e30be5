# Small and fast: the model to deploy.
_target_: segment.models.fpn.TimmFPN
encoder: mobilenetv3_large_100.ra_in1k
weights: DEFAULT # the encoder's own, from the Hugging Face hub
width: 64
recipe:
  lr: 2e-3
  class_weights: auto # a short run otherwise ends before the rare classes appear
  loss_stride: 4
