"""Reads PaddlePaddle inference models. Knows nothing of ONNX, and imports Paddle only to run it."""
