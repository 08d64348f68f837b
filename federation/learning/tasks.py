"""What one round trains: a list of tasks, each for one named part of the bundle."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from pydantic import BaseModel

from models.lessons import Lesson
from models.normal.model import NormalModel
from models.normal.shares import empty_weights
from models.parts import Part, PartKind
from models.schema import Floats, Schema

# The weights that a new part starts from. Every gateway and the coordinator must get the same.
_UNTRAINED: dict[PartKind, Callable[[Mapping[str, Any], Schema], Part]] = {
    "lesson": lambda about, schema: Lesson.of(about).untrained(schema),
    "normal": lambda about, _: Part("normal", about, empty_weights()),
}


class Task(BaseModel, frozen=True):
    name: str
    kind: PartKind
    about: dict[str, Any]
    is_new: bool = False  # start from nothing, and not from the bundle's part of this name
    teacher: str | None = None  # the one gateway whose change counts; otherwise every gateway's does
    examiner: str | None = None  # a gateway that must try the result, as it alone has the records for that


def starting_parts(tasks: Sequence[Task], schema: Schema, parts: Mapping[str, Part]) -> dict[str, Part]:
    """`parts` are those of the current release. Of one that is sealed, only the size can be told."""
    return {
        task.name: _UNTRAINED[task.kind](task.about, schema)
        if task.is_new or task.name not in parts or parts[task.name].sealed
        else replace(parts[task.name], about=task.about)
        for task in tasks
    }


@dataclass(frozen=True)
class Start:
    """The weights that a round starts from, by the name of their part."""

    weights: Mapping[str, Floats]
    teachers: Mapping[str, str] = field(default_factory=dict)  # of the parts that have one
    # Of the parts that are voted on, and whose weights are shares of the sites: how many sites should vote.
    asked: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, tasks: Sequence[Task], parts: Mapping[str, Part]) -> Self:
        """`parts` are the tasks' `starting_parts`."""
        teachers = {task.name: task.teacher for task in tasks if task.teacher}
        asked = {task.name: task.about.get("asked", 0) for task in tasks if task.kind == "normal"}
        return cls({name: part.vector() for name, part in parts.items()}, teachers, asked)

    @property
    def summed(self) -> "Start":
        """The parts that an encrypted round adds up: those that are not voted on."""
        weights = {name: weights for name, weights in self.weights.items() if name not in self.asked}
        return Start(weights, self.teachers)

    @cached_property
    def digest(self) -> str:
        """Of the weights that some release has given: a new part starts from zero in any."""
        given = [name.encode() + weights.tobytes() for name, weights in self.weights.items() if weights.any()]
        return hashlib.sha256(b"".join(given)).hexdigest()

    @property
    def parameters(self) -> int:
        return sum(map(len, self.weights.values()))

    def moved(
        self, changes: Mapping[str, Floats], previous: Mapping[str, Floats], momentum: float
    ) -> dict[str, Floats]:
        """The changed parts' new weights. Momentum (Hsu et al., 2019) repeats some of the last step."""
        moved = {name: self.weights[name] + change for name, change in changes.items()}
        for name in moved.keys() & previous.keys():
            moved[name] += momentum * (self.weights[name] - previous[name])
        return moved


def trained_parts(
    tasks: Sequence[Task], parts: Mapping[str, Part], weights: Mapping[str, Floats], voices: Mapping[str, int]
) -> dict[str, Part]:
    """What a round proposes: `starting_parts` with their new weights, less new ones that nobody trained.

    `voices` counts the gateways that trained each.
    """
    proposed = {}
    for task in tasks:
        name = task.name
        if name in weights and task.kind == "normal":
            proposed[name] = NormalModel.from_vector(weights[name].clip(0, 1), voices[name]).to_part()
        elif name in weights:
            proposed[name] = parts[name].with_vector(weights[name])
        elif not task.is_new:
            proposed[name] = parts[name]
    return proposed
