_target_: torch.optim.SGD
lr: 0.03
backbone_lr_scale: ${model.recipe.backbone_lr_scale}
momentum: 0.9 # the share of a step that the next one keeps
weight_decay: 0.0001
# Not fused: that form leaves its momentum uninitialised when the first fp16 step overflows.
