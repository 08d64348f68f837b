"""The child process that trains: a job on standard input, the update on standard output.

Only this process loads torch, so its memory is given back after each round and its crash spares the sensor.
"""

import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.key_authority import GatewayKeys
from federation.learning.local import contribute
from federation.learning.part_training import TRAINERS, SiteData
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start, Task, starting_parts
from models.archive import pack, unpacked
from models.bundle import Bundle
from models.normal.exchanges import EXCHANGE
from models.samples import Samples
from models.schema import Floats
from runtime.supervision import die_with_parent

_TAUGHT, _RESIDUAL = "taught/", "residual/"


@dataclass(frozen=True)
class Job:
    tasks: list[Task]
    data: SiteData
    settings: RoundSettings
    residuals: Mapping[str, Floats] = field(default_factory=dict)
    keys: GatewayKeys | None = None

    def to_bytes(self) -> bytes:
        blobs = {_TAUGHT + name: samples.to_bytes() for name, samples in self.data.taught.items()}
        blobs |= {"bundle": self.data.bundle.to_bytes(), "normal": self.data.normal.to_bytes()}
        blobs["exchanges"] = self.data.exchanges.tobytes()
        if self.keys:
            blobs["keys"] = self.keys.to_bytes()
        arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        tasks = [task.model_dump() for task in self.tasks]
        description = {"settings": self.settings.model_dump(), "tasks": tasks}
        return pack("job", description, {**arrays, **_prefixed(_RESIDUAL, self.residuals)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with unpacked("job", data) as (description, arrays):
            site = SiteData(
                Bundle.from_bytes(arrays["bundle"].tobytes()),
                Samples.from_bytes(arrays["normal"].tobytes()),
                {name: Samples.from_bytes(blob.tobytes()) for name, blob in _under(_TAUGHT, arrays).items()},
                arrays["exchanges"].view(EXCHANGE),
            )
            return cls(
                list(map(Task.model_validate, description["tasks"])),
                site,
                RoundSettings.model_validate(description["settings"]),
                _under(_RESIDUAL, arrays),
                GatewayKeys.from_bytes(arrays["keys"].tobytes()) if "keys" in arrays else None,
            )


@dataclass(frozen=True)
class Result:
    update: bytes
    residuals: Mapping[str, Floats]
    samples: int

    def to_bytes(self) -> bytes:
        arrays = {"update": np.frombuffer(self.update, np.uint8), **_prefixed(_RESIDUAL, self.residuals)}
        return pack("result", {"samples": self.samples}, arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with unpacked("result", data) as (description, arrays):
            return cls(arrays["update"].tobytes(), _under(_RESIDUAL, arrays), description["samples"])


def _prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {prefix + name: array for name, array in arrays.items()}


def _under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def train(job: Job, seed: int | None = None) -> Result:
    random, changes = np.random.default_rng(seed), {}
    parts = starting_parts(job.tasks, job.data.bundle.schema, job.data.bundle.parts)
    for task in job.tasks:
        if change := TRAINERS[task.kind](task, parts[task.name], job.data, job.settings.training, random):
            changes[task.name] = change
    sent = contribute(Start.of(job.tasks, parts), changes, job.settings, job.residuals, job.keys, random)
    return Result(sent.update, sent.residuals, sum(change.rows for change in changes.values()))


def main() -> None:
    die_with_parent()
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, we go and the sensor stays
    try:
        sys.stdout.buffer.write(train(Job.from_bytes(sys.stdin.buffer.read())).to_bytes())
    except InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
