"""From a checkpoint to an ONNX file that stands alone."""
