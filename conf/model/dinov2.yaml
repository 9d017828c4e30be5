# The most accurate from few images. Its backbone is frozen and its features are cached.
_target_: segment.models.dinov2.Dinov2
encoder: vit_small_patch14_dinov2.lvd142m # or vit_base_, vit_large_, vit_giant_
weights: DEFAULT # the encoder's own, from the Hugging Face hub
taps: [-7, -4, -1] # the blocks that the head reads, counted from the end
unfrozen: 0 # how many of the last blocks learn
width: 64 # the channels of the head
detail: 24 # the channels of its branch on the image
dropout: 0.1 # the share of the head's channels that each step leaves out
early_gain: 0.3 # the weight of all taps but the last
class_token: true # tell the head what the whole image shows
recipe:
  side: 364
  zoom: [1.0, 2.0]
  batch_size: 4
  lr: 0.005
  loss_stride: 3.5 # the head's own resolution
