"""Making tensors, and moving or picking their elements."""
