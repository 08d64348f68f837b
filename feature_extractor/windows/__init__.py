"""What other connections did lately."""
