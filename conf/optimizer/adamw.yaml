_target_: torch.optim.AdamW
lr: ${model.recipe.lr}
backbone_lr_scale: ${model.recipe.backbone_lr_scale}
weight_decay: 0.01
fused: true
