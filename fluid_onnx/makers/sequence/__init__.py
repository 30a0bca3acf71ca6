"""Sequences, which are flat rows and their offsets, and the networks and decoders that run along them."""
