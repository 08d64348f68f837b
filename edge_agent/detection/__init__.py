"""What turns records into incidents: the model, the site baseline and the metering checks."""

from edge_agent.detection.detector import Detector

__all__ = ["Detector"]
