"""What a Paddle variable holds during the walk, and what is known of its rank."""
