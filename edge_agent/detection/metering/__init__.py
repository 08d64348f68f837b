"""Judges what the sensor saw being done to meters."""
