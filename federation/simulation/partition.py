"""Deals training rows out to clients."""

import numpy as np

from feature_extractor.errors import InputError
from models.samples import Samples

UNEVEN = 4.0  # the Dirichlet concentration of client sizes: they vary by about half their mean


def deal(
    samples: Samples,
    clients: int,
    random: np.random.Generator,
    uneven: bool = False,
    skew: float | None = None,
) -> list[Samples]:
    """At random in equal or `uneven` amounts or, with `skew`, each class in its own Dirichlet shares.

    Every row goes to one client, and every client gets at least one.
    """
    if len(samples) < clients:
        raise InputError(f"{len(samples)} training rows cannot be dealt to {clients} clients")
    order = random.permutation(len(samples))
    owners = np.empty(len(samples), np.int64)
    owners[order] = np.arange(len(samples)) % clients
    rest = order[clients:]
    if skew:
        for label in range(len(samples.schema.classes)):
            rows = rest[samples.labels[rest] == label]
            owners[rows] = random.choice(clients, len(rows), p=random.dirichlet(np.full(clients, skew)))
    elif uneven:
        owners[rest] = random.choice(clients, len(rest), p=random.dirichlet(np.full(clients, UNEVEN)))
    return [samples[owners == client] for client in range(clients)]
