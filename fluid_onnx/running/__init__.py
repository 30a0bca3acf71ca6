"""Runs ONNX files, on given or made-up inputs, and measures errors. Validation and compression share it."""
