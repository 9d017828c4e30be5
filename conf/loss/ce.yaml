cross_entropy:
  _target_: segment.training.losses.CrossEntropy
  weight: 1.0 # of this term in the sum
  class_weights: null # a list, or auto to derive them from the training pixels
  per_image: false # average within each image, and sum over the batch
