"""The simulated clients, and the worker processes that they run in."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

from federation.learning.encryption import FleetKey
from federation.learning.local import Contribution, client_round, contribute, train_locally
from federation.learning.settings import RoundSettings
from federation.simulation.attacks import poisoned_update
from federation.simulation.scenario import Attack
from models.bundle import Bundle
from models.samples import Samples
from models.schema import Floats

Outcome = TypeVar("Outcome")


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    samples: Samples
    attack: Attack | None = None
    key: FleetKey | None = None

    def take_part(
        self,
        bundle: Bundle,
        previous: Bundle | None,
        settings: RoundSettings,
        residual: Floats | None,
        seed: int,
    ) -> tuple[Contribution, float]:
        """Its contribution to one round, and the CPU seconds that took."""
        start = time.process_time()
        if self.attack:
            honest = train_locally(bundle, self.samples, settings, seed)
            update = poisoned_update(self.attack, honest, np.random.default_rng(seed))
            sent = contribute(bundle, update, settings, residual, self.key, previous)
        else:
            sent = client_round(
                bundle, self.samples, settings, residual, key=self.key, previous=previous, seed=seed
            )
        return sent, time.process_time() - start


_inherited: list[Client] = []  # in a worker: the clients, which fork shares instead of copying


class Workers:
    """Calls `job(client, *arguments)` for many clients at once. Results do not depend on the worker count."""

    def __init__(self, clients: Sequence[Client], pool: ProcessPoolExecutor | None) -> None:
        self._clients, self._pool = clients, pool

    def run(self, job: Callable[..., Outcome], arguments: dict[int, tuple[Any, ...]]) -> Iterator[Outcome]:
        """The outcomes in the order of `arguments`, whose keys are the clients' indexes."""
        if self._pool is None:
            return (job(self._clients[index], *rest) for index, rest in arguments.items())
        longest_first = sorted(arguments, key=lambda index: -len(self._clients[index].samples))
        futures = {index: self._pool.submit(_call, job, index, arguments[index]) for index in longest_first}
        return (futures[index].result() for index in arguments)


@contextmanager
def workers_for(clients: Sequence[Client], count: int) -> Iterator[Workers]:
    count = min(count, len(clients))
    if count == 1 or torch.cuda.is_available():  # a CUDA context does not survive a fork
        yield Workers(clients, None)
        return
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (clients,))
    try:
        yield Workers(clients, pool)
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(clients: Sequence[Client]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    _inherited[:] = clients


def _call(job: Callable[..., Outcome], index: int, arguments: tuple[Any, ...]) -> Outcome:
    return job(_inherited[index], *arguments)
