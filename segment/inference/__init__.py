"""From a model file to masks: the predictor, its back ends, tiling and export."""
