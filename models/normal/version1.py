"""Reads a model of normal in its first format, that of Meterwatch 0.2."""

import numpy as np

from models.normal.exchanges import CLASSES, KINDS, Activity, Party
from models.normal.shares import SHAPES, Check, Shares
from models.schema import Floats

SHAPES_1 = {"kinds": (144,), "services": (1789,), "sizes": (144, 8), "rhythms": (144, 6), "surprises": (4,)}
_SURPRISES = {Check.MUCH_MORE: 1, Check.SERIOUS_SERVICE: 2}  # the checks that it had, and their places
_FALSE_ALARM_SHARE = 0.35  # from which it left a check out


def migrated(stored: Shares) -> Shares:
    """It judges as before: the checks that it did not have stay out until the fleet has trained again."""
    shares = {name: np.ones(shape, np.float32) for name, shape in SHAPES.items()}
    shares["kinds"], shares["services"] = _by_kind(stored["kinds"]).ravel(), stored["services"]
    shares["size"], shares["rhythm"] = _by_class(stored["sizes"]), _by_class(stored["rhythms"])
    for check, place in _SURPRISES.items():
        shares["fails"][check] = stored["surprises"][place] >= _FALSE_ALARM_SHARE
    return shares


def _by_kind(table: Floats) -> Floats:
    """It took a site's second master for a controller, and one that does not poll for a computer."""
    table = table.reshape(*KINDS, -1).copy()
    controllers, computers = table[Party.CONTROLLER, Party.DEVICE], table[Party.COMPUTER, Party.DEVICE]
    computers[Activity.READ] = np.maximum(computers, controllers)[Activity.READ]
    controllers[Activity.WRITE :] = np.maximum(computers, controllers)[Activity.WRITE :]
    return table


def _by_class(table: Floats) -> Floats:
    by_class = np.maximum.reduceat(_by_kind(table), np.arange(CLASSES[-1]), axis=2)
    return by_class.reshape(-1, table.shape[-1])
