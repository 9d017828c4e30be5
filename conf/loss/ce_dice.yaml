defaults:
  - ce
  - dice
  - _self_
cross_entropy:
  class_weights: ${model.recipe.class_weights}
