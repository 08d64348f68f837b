"""Whether a fleet learns what its operators teach it, and nothing else: `python -m benchmarks.loop`."""
