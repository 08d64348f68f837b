"""What the agent and the coordinator both speak."""
