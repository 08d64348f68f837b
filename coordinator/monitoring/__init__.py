"""The fleet and its models as an operator sees them, and the alerts about sensors that are blind."""
