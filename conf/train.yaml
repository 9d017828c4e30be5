# The keys of the function segment.train.train, and the nested ones below.
defaults:
  - _self_
  - train_keys
  - experiment: null
  - sweep: null

features: # the cache of a frozen encoder
  views: auto # augmented views of each image; auto fits them to minutes, or else takes 4
  disk_gb: 20 # the most that cached features may take

model:
  weights: null # a torchvision weights name, a Hugging Face id, a state dict's file, or null
  recipe: # each model's YAML overrides these
    minutes: 2 # the length, where neither epochs nor minutes is given
    side: 224 # data.size=auto has this side's area, and the photos' shape
    zoom: [1.15, 4.0] # data.zoom=auto lies in this range: higher for finer masks
    detail: 0.75 # the mIoU that the masks must keep at that zoom
    batch_size: 8 # what data.batch_size=auto is
    lr: 0.001 # the default of optimizer.lr
    backbone_lr_scale: 1.0 # the default of optimizer.backbone_lr_scale
    class_weights: null # of the cross-entropy in loss=ce_dice
    loss_stride: 2 # the loss is taken on every n-th pixel of each side

trainer: # Lightning's Trainer
  accelerator: auto # cpu, cuda or mps. Add any other argument of Lightning's Trainer with +trainer.NAME=
  devices: 1 # how many, or a list of GPU numbers
  num_nodes: 1 # torchrun and srun set it
  accumulate_grad_batches: 1 # batches to an optimizer step
  gradient_clip_val: null # the largest norm of a gradient
  limit_train_batches: null # a number or a share, for quick trials
  limit_val_batches: null # the same; the final scores still cover every image
  deterministic: null # true asks a GPU for repeatable results
  enable_progress_bar: true # shown only in a terminal or notebook
  profiler: null # simple or advanced
