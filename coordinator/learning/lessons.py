"""Takes each label through the rounds, until its lesson is in force.

A false positive takes one round, in which its gateway teaches the excuse. An attack takes two: its gateway
teaches a draft, and then every gateway trains that on its own normal traffic. Once in force, it is fixed.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import Connection, Row, select, update

from coordinator.config import CoordinatorConfig
from coordinator.incidents.labels import lesson_of
from coordinator.learning.gates import Evidence, Review
from coordinator.store.tables.labels import LabelRow
from federation.learning.labelled_rows import FEWEST_RECORDS, has_learned
from federation.learning.tasks import Task
from models.lessons import MOST_LESSONS, Lesson
from models.parts import Part

_LESSONS_PER_ROUND = 7  # they fit two ciphertexts
_LESSONS_PER_TEACHER = 3  # at 4 kB each
_MOST_DOUBLINGS = 6  # of the wait after a lesson was held back: 16 days at the usual interval


def lesson_tasks(
    connection: Connection, config: CoordinatorConfig, base: Row, able: Collection[str], now: float
) -> list[Task]:
    """Drafts first, then the labels that have waited longest."""
    held = {name: Lesson.of(part["about"]) for name, part in parts_of(base, "lesson").items()}
    waiting = [label for label in waiting_labels(connection, config, base, now) if label.agent_id in able]
    waiting.sort(key=lambda label: (label.delivery_id not in held, label.failures, label.id))
    tasks: list[Task] = []
    teachers, attacks = Counter[str](), set[tuple[int, ...]]()
    for label in waiting:
        lesson, is_new = lesson_of(label), label.delivery_id not in held
        if not is_new:
            lesson = replace(held[label.delivery_id], draft=False)
        elif teachers[label.agent_id] == _LESSONS_PER_TEACHER or len(held) + teachers.total() >= MOST_LESSONS:
            continue
        if not lesson.is_excuse:
            # One attack is often labelled at many sites, and the first lesson may do for them all.
            if lesson.services in attacks:
                continue
            attacks.add(lesson.services)
        teachers[label.agent_id] += is_new
        tasks.append(_task(label, lesson, is_new))
        if len(tasks) == _LESSONS_PER_ROUND:
            break
    return tasks


def waiting_labels(connection: Connection, config: CoordinatorConfig, base: Row, now: float) -> list[Row]:
    """Those that the next round would teach, if their gateways took part."""
    in_force = {name for name, part in parts_of(base, "lesson").items() if not part["about"]["draft"]}
    return [
        label
        for label in _unlearned(connection)
        if label.delivery_id not in in_force and _is_due(label, config, now)
    ]


def parts_of(release: Row, kind: str) -> dict[str, dict[str, Any]]:
    return {name: part for name, part in (release.parts or {}).items() if part["kind"] == kind}


def _unlearned(connection: Connection) -> Iterator[Row]:
    standing = LabelRow.withdrawn_at.is_(None), LabelRow.scope.is_not(None)
    for label in connection.execute(select(LabelRow).where(*standing, LabelRow.learned_at.is_(None))):
        if (label.records or 0) >= (1 if label.traffic_class == "normal" else FEWEST_RECORDS):
            yield label


def _is_due(label: Row, config: CoordinatorConfig, now: float) -> bool:
    """A lesson that is held back is tried again for ever, but ever more rarely."""
    rounds_to_skip = 2 ** min(max(label.failures - 2, 0), _MOST_DOUBLINGS) - 1
    return abs(now - (label.held_back_at or 0)) >= rounds_to_skip * config.rounds.interval_seconds


def _task(label: Row, lesson: Lesson, is_new: bool) -> Task:
    # Every other try is of the draft as it stands, so that those who would spoil it cannot keep it out.
    is_refined = not is_new and label.failures % 2 == 0
    return Task(
        name=label.delivery_id,
        kind="lesson",
        about=asdict(lesson),
        is_new=is_new,
        teacher=None if is_refined else label.agent_id,
        examiner=label.agent_id,
    )


def review_lesson(task: Task, part: Part | None, evidence: Evidence) -> Review:
    if part is None:
        return Review(None, f"{task.examiner} sent no lesson")
    finding, lesson = evidence.examiners_finding(task), Lesson.of(task.about)
    if finding is None:
        return Review(None, f"{task.examiner} did not try the lesson on the label's records")
    if not has_learned(lesson.traffic_class, finding.records, finding.learned):
        judged = f"judged only {finding.learned:,} of the label's {finding.records:,} records as labelled"
        cause = "" if task.teacher else ", once other sites had trained it on traffic that is normal there"
        return Review(None, f"the lesson {judged}{cause}")
    if finding.hidden:
        return Review(
            None, f"the lesson would hide {finding.hidden:,} records of an attack that was labelled there"
        )
    part = replace(part, about=task.about)  # whoever sealed it has no say on its scope
    if lesson.is_excuse:
        return Review(part)
    draft = replace(part, about=asdict(replace(lesson, draft=True)))
    if task.is_new:
        return Review(draft)
    problem = evidence.regression(task.name)
    return Review(draft if problem else part, problem)


def note_reviews(connection: Connection, reviews: Mapping[str, Review], now: float) -> None:
    """Keeps with each label why its lesson was held back."""
    for name, review in reviews.items():
        label = update(LabelRow).where(LabelRow.delivery_id == name)
        if review.problem:
            connection.execute(
                label.values(held_back=review.problem, held_back_at=now, failures=LabelRow.failures + 1)
            )
        else:
            connection.execute(label.values(held_back="", held_back_at=None, failures=0))
