# Small and fast: the model to deploy.
_target_: segment.models.fpn.TimmFPN
encoder: mobilenetv3_large_100.ra_in1k
weights: DEFAULT # the encoder's own, from the Hugging Face hub
width: 64
recipe:
  lr: 2e-3
  loss_stride: 4
