"""The simulated clients, and the worker processes that they run in."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch

from federation.learning.key_authority import GatewayKeys
from federation.learning.local import Contribution, contribute
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start
from federation.learning.update import Change
from federation.simulation.attacks import poisoned_change
from federation.simulation.scenario import Attack
from models.bundle import Bundle
from models.samples import Samples
from models.schema import Floats
from models.training.fit import fit
from models.training.novelty import fit_novelty
from models.training.private import fit_privately
from models.training.settings import TrainingSettings

Outcome = TypeVar("Outcome")
NETWORK = "network"  # a simulation trains the network itself, as one more part


def start_of(bundle: Bundle) -> Start:
    return Start({NETWORK: bundle.vector()} | {name: part.vector() for name, part in bundle.parts.items()})


@dataclass(frozen=True, slots=True)
class Client:
    name: str
    samples: Samples
    attack: Attack | None = None
    keys: GatewayKeys | None = None
    record_noise: float | None = None  # with which it protects each of its records

    def take_part(
        self, bundle: Bundle, settings: RoundSettings, residuals: Mapping[str, Floats], seed: int
    ) -> tuple[Contribution, float]:
        """Its contribution to one round, and the CPU seconds that took."""
        start, random = time.process_time(), np.random.default_rng(seed)
        trained = self._trained(bundle, settings.training, int(random.integers(1 << 63)))
        before, after = start_of(bundle), start_of(trained)
        changes = {
            name: Change(after.weights[name] - weights, len(self.samples))
            for name, weights in before.weights.items()
        }
        if self.attack:
            changes = {name: poisoned_change(self.attack, change, random) for name, change in changes.items()}
        sent = contribute(before, changes, settings, residuals, self.keys, random)
        return sent, time.process_time() - start

    def _trained(self, bundle: Bundle, settings: TrainingSettings, seed: int) -> Bundle:
        if self.record_noise:
            return fit_privately(bundle, self.samples, settings, self.record_noise, seed)
        parts = {name: fit_novelty(part, self.samples, settings, seed) for name, part in bundle.parts.items()}
        return replace(fit(bundle, self.samples, settings, seed=seed), parts=parts)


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
