"""Finds a model's files and reads them, in any format, into a `Program`."""
