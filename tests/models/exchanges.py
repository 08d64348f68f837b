"""Made-up exchanges."""

import numpy as np

from models.normal.exchanges import EXCHANGE


def exchange(client, server, activity, service, **others):
    row = np.zeros(1, EXCHANGE)
    fields = {"client": client, "server": server, "activity": activity, "service": service}
    for name, value in ({"size": 0.5, "repeats": True, "is_delivered": True} | fields | others).items():
        row[name] = value
    return row
