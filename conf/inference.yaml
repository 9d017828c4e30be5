# What predict and evaluate share.
defaults:
  - _self_
  - precision: auto # Hydra takes precision= for the config group of that name

checkpoint: ??? # a run folder, a .ckpt, or an .onnx from segment.export
trust: false # allow a checkpoint that names code from outside segment
device: auto # cpu, cuda, cuda:1, mps
batch_size: auto # 1 on a CPU, where several images run side by side, and 8 on a GPU
threshold: null # two classes only: the probability past which the second wins

tta: # test-time augmentation: the mean of several views' logits
  flip: false # also predict the mirror image
  scales: [1.0] # factors on the network's input size, such as [0.75,1,1.25]

tile:
  size: auto # a side or [height,width]; auto tiles models trained with data.resize=native; null never
  overlap: 0.25 # the least share of a tile that its neighbour also covers
