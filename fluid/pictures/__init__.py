"""How Paddle's toolkits turn a picture into a model's inputs."""
