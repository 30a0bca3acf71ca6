"""Archives, configs, pictures and the stand-in for Paddle2ONNX."""
