"""Keeping the store within its limits, and copies of it."""
