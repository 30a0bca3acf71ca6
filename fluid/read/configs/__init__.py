"""What Paddle's toolkits save beside a model: its task, labels, dictionary and preparation."""
