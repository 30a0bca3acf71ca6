"""Paddle2ONNX's command and functions, for the distribution in stand-in/."""
