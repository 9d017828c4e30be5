# Small and fast: the model to deploy.
_target_: segment.models.fpn.TimmFPN
encoder: mobilenetv3_large_100.ra_in1k # a timm model's name
weights: DEFAULT # the encoder's own, from the Hugging Face hub
width: 64 # the channels of the feature pyramid
levels: 4 # its levels; fewer leave out the encoder's last stages
fine: 0 # the channels of a path at the photo's own resolution, for thin objects; try 16
recipe:
  lr: 0.002
  backbone_lr_scale: 0.2 # at the full rate it forgets what it knows of objects
  class_weights: auto # a short run otherwise ends before the rare classes appear
  loss_stride: 4
