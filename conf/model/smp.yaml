# Any architecture of segmentation_models.pytorch on any timm encoder. Needs the smp extra.
_target_: segment.models.smp.SmpNet
arch: unet
encoder: resnet18.a1_in1k
weights: DEFAULT # the encoder's own, from the Hugging Face hub
