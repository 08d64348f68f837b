"""Real programs between network namespaces that have no route out. Needs root."""
