_target_: segment.models.torchvision_nets.TorchvisionNet
name: fcn_resnet50 # torchvision's name of the network
weights: IMAGENET1K_V2
aux_weight: 0 # 0.4 trains the auxiliary head as torchvision's own recipe does
recipe:
  minutes: 20
  zoom: [1.3, 3.0]
  lr: 0.001
  backbone_lr_scale: 0.3
