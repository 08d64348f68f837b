"""Decides, part by part, what the fleet gets of a candidate that has run in shadow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import mode

from sqlalchemy import Connection, Row, select

from coordinator.config import CoordinatorConfig
from coordinator.learning.gates import Evidence, Review, turnout_problem
from coordinator.learning.outgoing import tasks_of
from coordinator.learning.part_kinds import RULES
from coordinator.learning.registry import content_of, readable_bundle, release_of, validation_set
from coordinator.store.tables.fleet import Agent
from coordinator.store.tables.learning import Round, Trial
from feature_extractor.errors import InputError
from models.bundle import Bundle, split_parts
from models.parts import Part
from models.scores import Scores, score


@dataclass(frozen=True)
class Decision:
    failure: str = ""  # why there is no release
    reviews: dict[str, Review] = field(default_factory=dict)  # by the name of the part
    scores: Scores | None = None  # where the gateways have measured them for us

    @property
    def parts(self) -> dict[str, Part]:
        return {name: review.part for name, review in self.reviews.items() if review.part}


def trials_of(connection: Connection, candidate: Row) -> Sequence[Row]:
    trials = select(Trial.__table__).where(Trial.version == candidate.version)
    return connection.execute(trials.join(Agent).where(Agent.revoked_at.is_(None))).all()


def decide(connection: Connection, candidate: Row, config: CoordinatorConfig) -> Decision:
    trials = trials_of(connection, candidate)
    if problem := turnout_problem(trials):
        return Decision(problem)
    round_ = connection.execute(select(Round).where(Round.id == candidate.round_id)).one()
    tasks = tasks_of(round_)
    base = release_of(connection, candidate.parent_version)
    total, sent = split_parts(content_of(connection, candidate))
    sealed, unread = None, {}
    if total:  # the encrypted sum of the lessons. The gateways have a say on those parts alone
        summed = [task.name for task in tasks if task.kind == "lesson"]
        try:
            sealed = _agreed(trials, summed)
            sent |= {name: part for name, part in split_parts(sealed)[1].items() if name in summed}
        except InputError as error:
            unread = dict.fromkeys(summed, Review(None, str(error)))
    proposed = {task.name: replace(sent[task.name], kind=task.kind) for task in tasks if task.name in sent}
    held = split_parts(content_of(connection, base))[1]
    evidence = Evidence(base.version, held, round_.quorum, trials, sealed, config.rollout)
    lessons = {name: part for name, part in proposed.items() if part.kind == "lesson"}
    if lessons and not candidate.fleet_key:
        evidence.validation.update(_validated(readable_bundle(connection, base), lessons, config))
    reviews = {task.name: RULES[task.kind].review(task, proposed.get(task.name), evidence) for task in tasks}
    reviews |= unread
    passed = {name: review.part for name, review in reviews.items() if review.part}
    if (proposed or unread) and not passed:
        problems = dict.fromkeys(review.problem for review in reviews.values() if review.problem)
        return Decision("; ".join(problems), reviews)
    in_force = [name for name in lessons if name in passed and not passed[name].about["draft"]]
    return Decision("", reviews, evidence.reported_scores(in_force[0]) if len(in_force) == 1 else None)


def _validated(
    current: Bundle, lessons: dict[str, Part], config: CoordinatorConfig
) -> dict[str, tuple[Scores, Scores]]:
    validation = validation_set(config.state_dir)
    before = score(current, validation)
    return {
        name: (before, score(replace(current, parts={**current.parts, name: part}), validation))
        for name, part in lessons.items()
    }


def _agreed(trials: Sequence[Row], summed: list[str]) -> bytes:
    """We cannot read an encrypted sum, so the gateways' word, where most agree, stands for it."""
    voters = [trial for trial in trials if trial.votes]
    sealed = Counter(trial.sealed or b"" for trial in voters if trial.reported_at and not trial.problem)
    content, votes = sealed.most_common(1)[0]
    if 2 * votes <= len(voters):
        raise InputError("the gateways that decrypted it did not agree on the result")
    findings = [(trial.findings or {}).get(name, {}) for trial in voters for name in summed]
    problems = [finding["problem"] for finding in findings if finding.get("problem")]
    if problems and not content:
        raise InputError(mode(problems))
    return content
