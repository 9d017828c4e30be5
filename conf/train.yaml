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
  - experiment: null
  - sweep: null

epochs: null # the length: this or minutes. With neither, model.recipe.minutes
minutes: null
seed: 0
init_from: null # a checkpoint or run folder to start from, also with other classes
resume: null # a run folder to continue
trust: false # lets resume run code from outside segment
monitor: miou # what best.ckpt is best at: miou or loss
patience: null # stop after this many validations with no new best
validate_every: auto # epochs between validations
compile: false

features: # the cache of a frozen encoder
  views: auto # augmented views of each image; auto fits them to minutes, or else takes 4
  disk_gb: 20

model:
  weights: null
  recipe: # each model's YAML overrides these
    minutes: 2
    side: 224 # data.size=auto has this side's area, and the photos' shape
    zoom: [1.15, 4.0] # data.zoom=auto lies in this range: higher for finer masks
    detail: 0.75 # the mIoU that the masks must keep at that zoom
    batch_size: 8
    lr: 1e-3
    backbone_lr_scale: 1.0
    class_weights: null # of the cross-entropy in loss=ce_dice
    loss_stride: 2 # the loss is taken on every n-th pixel of each side

trainer: # Lightning's Trainer; add any other argument with +trainer.NAME=
  accelerator: auto
  devices: 1
  num_nodes: 1
  accumulate_grad_batches: 1
  gradient_clip_val: null
  limit_train_batches: null
  limit_val_batches: null
  deterministic: null
  enable_progress_bar: true
  profiler: null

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

      $APP_CONFIG_GROUPS
