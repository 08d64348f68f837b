"""Finds out why a service does not work, and says how to mend it."""
