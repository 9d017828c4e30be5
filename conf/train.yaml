defaults:
  - command
  - _self_
  - model: mobilenet_segnet
  - data: shapes
  - optimizer: adamw
  - scheduler: poly
  - loss: ce_dice
  - augment: default
  - precision: auto
  - logger: tensorboard
  - experiment: null
  - sweep: null

epochs: null # the length: this or minutes. With neither, model.recipe.minutes
minutes: null # of training; start-up and validation come on top
seed: 0 # of the weights, the order and the augmentation, but not of the split
init_from: null # a checkpoint or run folder to start from, also with other classes
resume: null # a run folder to continue
trust: false # lets resume run code from outside segment
monitor: miou # what best.ckpt is best at: loss, mean_dice, iou_CLASS or any other logged score
monitor_mode: auto # min or max; auto is min for a name with loss in it
patience: null # stop after this many validations with no new best
validate_every: auto # epochs between validations
compile: false # use torch.compile, which pays only in long runs
callbacks: null # more of Lightning's, as in +callbacks.NAME={_target_:module.Class}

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

hydra:
  sweep:
    dir: ${output}
    subdir: .
  help:
    header: |
      Train a model, and write its checkpoints, scores and report.

        python -m segment.train model=dinov2 data=folder data.root=my_data minutes=2
        python -m segment.train -m optimizer=adam,sgd seed=0,1,2 output=my_sweep
        python -m segment.train resume=outputs/my_run
