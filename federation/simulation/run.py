"""Runs one scenario: federated, or one of the two baselines that the papers compare it with."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.errors import InputError
from federation.learning.aggregation import Aggregate, server_round
from federation.learning.encryption import FEWEST_UPDATES, open_sum, sum_encrypted
from federation.learning.key_authority import GatewayKeys
from federation.learning.privacy import epsilon
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start
from federation.simulation.attacks import backdoor_success, poisoned_samples
from federation.simulation.clients import NETWORK, Client, start_of, workers_for
from federation.simulation.partition import deal
from federation.simulation.scenario import Scenario
from models import novelty
from models.bundle import Bundle
from models.samples import Samples
from models.schema import NORMAL, Floats
from models.scores import Scores, predict, score
from models.training.fit import balanced, fit, initial_bundle
from models.training.novelty import with_threshold
from models.training.private import noise_for
from models.training.settings import Balance, TrainingSettings


@dataclass(frozen=True, slots=True)
class Step:
    """The state after a round, after as many centralized epochs, or of one client that trained alone."""

    accuracy: float
    macro_f1: float
    seconds: float  # CPU time of the slowest trainer: Liang et al.'s computation cost


@dataclass(slots=True)
class Result:
    scenario: Scenario
    bundle: Bundle
    scores: Scores
    history: list[Step]
    upload_bytes: int = 0  # per client per round
    total_upload_bytes: int = 0
    left_out: dict[str, int] = field(default_factory=dict)  # client -> rounds
    backdoor_success: float | None = None
    epsilon: float | None = None
    seconds: float = 0.0
    attack_or_normal: dict[str, float | None] = field(default_factory=dict)  # on the official split

    def to_json(self) -> dict[str, Any]:
        reached = (number for number, step in enumerate(self.history, 1) if step.accuracy >= 0.99)
        figures = ("upload_bytes", "total_upload_bytes", "left_out", "backdoor_success", "epsilon", "seconds")
        return {
            **asdict(self.scores),
            **{name: getattr(self, name) for name in figures},
            **self.attack_or_normal,
            "parameters": start_of(self.bundle).parameters,
            "rounds_to_99": next(reached, None),
            "history": [asdict(step) for step in self.history],
            "scenario": self.scenario.model_dump(mode="json"),
        }


Progress = Callable[[Step], None]


def simulate(
    scenario: Scenario,
    train: Samples,
    test: Samples,
    workers: int = 1,
    progress: Progress = lambda step: None,
    unseen: NDArray[np.bool_] | None = None,
) -> Result:
    """The test rows are only ever scored: the result is the last model, not the best.

    `unseen` marks the test rows of attacks that the training rows lack.
    """
    start = time.perf_counter()
    run = _Run(scenario, train, test, workers, progress)
    result = {"federated": run.federated, "centralized": run.centralized, "local": run.local}[scenario.mode]()
    if scenario.attack == "backdoor":
        result.backdoor_success = backdoor_success(result.bundle, test)
    if scenario.split == "official":
        result.attack_or_normal = _attack_or_normal(result, test, unseen)
    result.seconds = time.perf_counter() - start
    return result


def _attack_or_normal(
    result: Result, test: Samples, unseen: NDArray[np.bool_] | None
) -> dict[str, float | None]:
    confusion = np.array(result.scores.confusion)
    right = confusion[NORMAL, NORMAL] + confusion[1:, 1:].sum()
    unseen_recall = None
    if unseen is not None and unseen.any():
        unseen_recall = float((predict(result.bundle, test[unseen]) != NORMAL).mean())
    return {
        "attack_accuracy": float(right / confusion.sum()),
        "unseen_recall": unseen_recall,
        "normal_flagged": result.scores.false_positive_rate,
    }


class _Run:
    def __init__(
        self, scenario: Scenario, train: Samples, test: Samples, workers: int, progress: Progress
    ) -> None:
        self._scenario, self._train, self._test = scenario, train, test
        self._workers, self._progress = workers, progress
        self._random = np.random.default_rng([scenario.seed, 1])  # apart from the stream that split the data
        start = initial_bundle(train, scenario.architecture(), scenario.seed)
        self._start = replace(start, origin=scenario.data_choice().model_dump())
        if scenario.second_model:
            part = novelty.Layout.of(train.schema).untrained(scenario.seed)
            self._start = replace(self._start, parts={novelty.PART: part})
        self._history: list[Step] = []

    def federated(self) -> Result:
        scenario = self._scenario
        keys = GatewayKeys.generate() if scenario.aggregation == "encrypted" else None
        if keys and scenario.clients_per_round < FEWEST_UPDATES:
            raise InputError(f"encrypted aggregation needs at least {FEWEST_UPDATES} clients in each round")
        clients = self._clients(keys)
        if scenario.skew and scenario.correct_skew and not (scenario.dp_noise or scenario.dp_epsilon):
            counts = (self._train.class_counts() + 1).tolist()
            scenario = scenario.model_copy(update={"class_counts": tuple(counts)})
        bundle = previous = self._start
        residuals: dict[int, dict[str, Floats]] = {}
        turns, left_out, sent = Counter[int](), Counter[str](), 0
        with workers_for(clients, self._workers) as workers:
            for index in range(scenario.rounds):
                settings = scenario.round_settings(index)
                chosen = sorted(
                    self._random.choice(len(clients), scenario.clients_per_round, replace=False).tolist()
                )
                jobs = {i: (bundle, settings, residuals.get(i, {}), self._seed()) for i in chosen}
                replies = dict(zip(chosen, workers.run(Client.take_part, jobs), strict=True))
                updates = {clients[i].name: reply.update for i, (reply, _) in replies.items()}
                residuals |= {i: reply.residuals for i, (reply, _) in replies.items()}
                aggregate = _aggregate(start_of(bundle), updates, settings, keys)
                if aggregate.changes:
                    bundle, previous = _moved(bundle, aggregate, previous, settings.momentum), bundle
                turns.update(chosen)
                left_out.update(list(aggregate.left_out))
                sent += sum(map(len, updates.values()))
                self._record(bundle, max(seconds for _, seconds in replies.values()))
        spent = epsilon(settings.privacy, max(turns.values())) if settings.privacy else scenario.dp_epsilon
        shares = [client.samples for client in clients]
        bundle = replace(
            bundle, parts={name: with_threshold(part, shares) for name, part in bundle.parts.items()}
        )
        return Result(
            scenario, bundle, score(bundle, self._test), self._history,
            round(sent / turns.total()), sent, dict(sorted(left_out.items())), epsilon=spent,
        )  # fmt: skip

    def centralized(self) -> Result:
        """One trainer with all the rows, for as many epochs as the rounds hold."""
        epochs, clock = 0, time.process_time()

        def after_epoch(bundle: Bundle) -> None:
            nonlocal epochs, clock
            epochs += 1
            if epochs % self._scenario.epochs == 0:
                self._record(bundle, time.process_time() - clock)
                clock = time.process_time()

        settings = self._unfederated(self._scenario.balance)
        bundle = fit(self._start, self._train, settings, seed=self._seed(), on_epoch=after_epoch)
        rows_sent = len(self._train.to_bytes())
        return Result(
            self._scenario, bundle, score(bundle, self._test), self._history, total_upload_bytes=rows_sent
        )

    def local(self) -> Result:
        """Each client trains alone. The scores pool all their answers on the test rows."""
        clients, settings = self._clients(None), self._unfederated("none")
        with workers_for(clients, self._workers) as workers:
            jobs = {index: (self._start, settings, self._seed()) for index in range(len(clients))}
            answers = []
            for bundle, seconds in workers.run(_train_alone, jobs):
                answers.append(predict(bundle, self._test))
                self._record(bundle, seconds)
        labels = np.tile(self._test.labels, len(answers))
        return Result(
            self._scenario, bundle, Scores.of(bundle.schema.classes, labels, np.concatenate(answers)), []
        )

    def _clients(self, keys: GatewayKeys | None) -> list[Client]:
        scenario = self._scenario
        shares = deal(self._train, scenario.clients, self._random, scenario.uneven, scenario.skew)
        clients = [
            Client(f"client-{number:02}", samples, keys=keys) for number, samples in enumerate(shares, 1)
        ]
        for index, client in enumerate(clients[: scenario.attackers]):
            samples = poisoned_samples(scenario.attack, client.samples)
            clients[index] = replace(client, samples=samples, attack=scenario.attack)
        if spent := scenario.dp_epsilon:
            # The noise depends only on how many batches a client has.
            sizes = {scenario.batches_for(len(client.samples)): len(client.samples) for client in clients}
            noises = {
                batches: noise_for(spent, rows, scenario, scenario.rounds) for batches, rows in sizes.items()
            }
            clients = [replace(c, record_noise=noises[scenario.batches_for(len(c.samples))]) for c in clients]
        seeds = [self._seed() for _ in clients]
        with workers_for(clients, self._workers if scenario.balance == "gan" else 1) as workers:
            rows = list(
                workers.run(_balance, {index: (scenario.balance, seed) for index, seed in enumerate(seeds)})
            )
        return [replace(client, samples=rows[index]) for index, client in enumerate(clients)]

    def _unfederated(self, balance: Balance) -> TrainingSettings:
        epochs = self._scenario.rounds * self._scenario.epochs
        return self._scenario.training(epochs=epochs, balance=balance, proximal=0, inexactness=None)

    def _record(self, bundle: Bundle, seconds: float) -> None:
        scores = score(bundle, self._test)
        self._history.append(Step(scores.accuracy, scores.macro_f1, seconds))
        self._progress(self._history[-1])

    def _seed(self) -> int:
        return int(self._random.integers(1 << 62))


def _aggregate(
    start: Start, updates: dict[str, bytes], settings: RoundSettings, keys: GatewayKeys | None
) -> Aggregate:
    if keys is None:
        return server_round(start, updates, settings.aggregation)
    key = keys.for_sums
    total = sum_encrypted(key.summing_key(), start, updates)
    return Aggregate(open_sum(key, start, total.data)[0] if total.data else {}, total.used, total.left_out)


def _moved(bundle: Bundle, aggregate: Aggregate, previous: Bundle, momentum: float) -> Bundle:
    weights = start_of(bundle).moved(aggregate.changes, start_of(previous).weights, momentum)
    parts = {name: part.with_vector(weights[name]) for name, part in bundle.parts.items()}
    return replace(bundle.with_weights(bundle.weights_from(weights[NETWORK])), parts=parts)


def _balance(client: Client, balance: Balance, seed: int) -> Samples:
    return balanced(client.samples, balance, seed)


def _train_alone(
    client: Client, start: Bundle, settings: TrainingSettings, seed: int
) -> tuple[Bundle, float]:
    clock = time.process_time()
    return fit(start, client.samples, settings, seed=seed), time.process_time() - clock
