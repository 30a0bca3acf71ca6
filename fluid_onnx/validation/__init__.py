"""Compare an export with real Paddle, and trace a mismatch to its operator."""
