_target_: torch.optim.Adam
lr: ${model.recipe.lr}
backbone_lr_scale: ${model.recipe.backbone_lr_scale}
weight_decay: 0.0
fused: true
