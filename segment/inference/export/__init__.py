"""From a checkpoint to an ONNX file that is checked against it, in float or int8."""
