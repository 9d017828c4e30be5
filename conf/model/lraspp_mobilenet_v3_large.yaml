_target_: segment.models.torchvision_nets.TorchvisionNet
name: lraspp_mobilenet_v3_large
weights: IMAGENET1K_V2
