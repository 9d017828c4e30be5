# The most accurate from few images. Its backbone is frozen and its features are cached.
_target_: segment.models.dinov2.Dinov2
encoder: vit_small_patch14_dinov2.lvd142m # or vit_base_, vit_large_, vit_giant_
weights: DEFAULT # the encoder's own, from the Hugging Face hub
taps: [-7, -4, -1] # the blocks that the head reads, counted from the end
unfrozen: 0 # how many of the last blocks learn
recipe:
  side: 364
  zoom: [1.0, 2.0]
  lr: 0.003
  loss_stride: 3.5 # the head's own resolution
