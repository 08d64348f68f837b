"""What a gateway does for each task of a round. torch is loaded only when there is something to train."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np

from feature_extractor.system.memory_tuning import release_start_up_pages
from federation.learning.tasks import Task
from federation.learning.update import Change
from models.bundle import Bundle
from models.lessons import LessonDetector
from models.normal.exchanges import Exchanges
from models.parts import Part, PartKind
from models.samples import Samples
from models.schema import FLAG_ABOVE
from models.training.settings import TrainingSettings


@dataclass(frozen=True)
class SiteData:
    """What a gateway brings to a round."""

    bundle: Bundle  # the model that it runs
    normal: Samples
    taught: Mapping[str, Samples]  # the rows of each new lesson that is its own, by the lesson's name
    exchanges: Exchanges


@cache
def _load_torch() -> None:
    """Most of the 60 MB of its code that loading touches is never run again."""
    import torch  # noqa: F401

    release_start_up_pages()


def _train_lesson(
    task: Task, part: Part, data: SiteData, settings: TrainingSettings, random: np.random.Generator
) -> Change | None:
    normal = data.normal
    detector = LessonDetector(part, normal.schema)
    if task.name in data.taught:
        _load_torch()
        from federation.learning.teaching import teach

        taught = teach(detector.lesson, data.taught[task.name], normal, settings, random)
        return Change(taught.vector() - part.vector(), len(data.taught[task.name]))
    in_scope = normal[detector.lesson.covers(normal.services)]
    if task.teacher or not len(in_scope):
        return None
    false_alarms, refined = in_scope[detector.confidence(in_scope.features) > FLAG_ABOVE], part
    if len(false_alarms):
        _load_torch()
        from federation.learning.teaching import refine

        refined = refine(part, false_alarms, settings, random)
    return Change(refined.vector() - part.vector(), len(in_scope))


def _train_normal(
    task: Task, _part: Part, data: SiteData, _settings: TrainingSettings, _random: np.random.Generator
) -> Change | None:
    if not len(data.exchanges):
        return None
    _load_torch()
    from federation.learning.normal_fit import fit_site

    return Change(
        fit_site(data.exchanges, data.bundle.parts.get(task.name)), rows=1
    )  # each site has one vote


# None: this gateway has no say on the part.
TRAINERS: dict[
    PartKind, Callable[[Task, Part, SiteData, TrainingSettings, np.random.Generator], Change | None]
] = {
    "lesson": _train_lesson,
    "normal": _train_normal,
}
