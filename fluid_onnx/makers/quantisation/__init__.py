"""The operators of models that Paddle quantised."""
