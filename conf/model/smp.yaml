# Any architecture of segmentation_models.pytorch on any timm encoder. Needs the smp extra.
_target_: segment.models.smp.SmpNet
arch: unet # unet, fpn, deeplabv3plus, segformer and others
encoder: resnet18.a1_in1k # a timm model's name
weights: DEFAULT # the encoder's own, from the Hugging Face hub
