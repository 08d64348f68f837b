"""Schemas, networks, training, bundles and inference."""
