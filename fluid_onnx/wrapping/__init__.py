"""Puts a picture's preparation before the network, and the decoding of its answer after it."""
