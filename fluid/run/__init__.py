"""Runs real Paddle, in a process of its own."""
