"""An ONNX graph under construction. Knows nothing of Paddle's operators."""
