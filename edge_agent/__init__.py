"""The gateway service: detection, incidents, samples and idle-time training."""
