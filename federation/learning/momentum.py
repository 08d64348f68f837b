"""Server momentum (Hsu, Qi and Brown, 2019), with the previous model as its only state."""

from federation.learning.settings import RoundSettings
from models.bundle import Bundle
from models.schema import Floats


def coasted(bundle: Bundle, previous: Bundle | None, settings: RoundSettings) -> Floats:
    """The weights to which a round's combined change is added."""
    weights = bundle.vector()
    if previous is None or (previous.schema, previous.architecture) != (bundle.schema, bundle.architecture):
        return weights
    return weights + settings.momentum * (weights - previous.vector())
