"""Small things that every stage uses. Nothing here imports NumPy or ONNX."""
