_target_: torch.optim.AdamW
lr: ${model.recipe.lr} # the peak learning rate
backbone_lr_scale: ${model.recipe.backbone_lr_scale} # the backbone's share of it
weight_decay: 0.01 # how hard the weights are drawn to zero
fused: true # one kernel for all the parameters
