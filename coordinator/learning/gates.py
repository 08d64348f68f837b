"""The limits that a candidate model must stay within. Each check returns the regression, if there is one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_high

from pydantic import TypeAdapter
from sqlalchemy import Row

from coordinator.config import RolloutConfig
from federation.learning.tasks import Task
from federation.protocol.rounds import Finding
from models.parts import Part
from models.schema import NORMAL
from models.scores import Scores

SCORES = TypeAdapter(Scores)


@dataclass(frozen=True)
class Review:
    part: Part | None  # what the release gets. None leaves the current part of that name, if there is one
    problem: str | None = None  # why it is held back


def validation_regression(
    candidate: Scores, baseline: Scores, version: int, limits: RolloutConfig
) -> str | None:
    """A single row never decides: in a rare class, one can be worth more than the limit."""
    classes = baseline.classes  # after an encrypted round, a gateway has told us both
    is_square = len(candidate.confusion) == len(baseline.confusion) == len(classes) > 0
    if candidate.classes != classes or not is_square or not baseline.recall.keys() <= set(classes):
        return "it was scored on other classes"
    rows = dict(zip(baseline.classes, map(sum, baseline.confusion), strict=True))

    def beyond(change: float, limit: float, name: str) -> bool:
        return not change <= max(limit, 1.5 / max(rows[name], 1))

    old, new = baseline.false_positive_rate, candidate.false_positive_rate
    if beyond(new - old, limits.max_false_positive_rise, baseline.classes[NORMAL]):
        return f"false positives rose to {new:.2%}, from {old:.2%} in version {version}"
    for name, old in baseline.recall.items():
        new = candidate.recall.get(name, 0)
        if beyond(old - new, limits.max_recall_drop, name):
            return f"recall of {name} fell to {new:.1%}, from {old:.1%} in version {version}"
    return None


def turnout_problem(trials: Sequence[Row]) -> str | None:
    voters = [trial for trial in trials if trial.votes]
    reports = [trial for trial in voters if trial.reported_at and not trial.problem]
    if 2 * len(reports) <= len(voters):
        problems = sorted({trial.problem for trial in voters if trial.problem})
        return "; ".join([f"only {len(reports)} of {len(voters)} gateways ran it in shadow", *problems])
    if not any(trial.records for trial in reports):
        return "no gateway saw any traffic to try it on"
    return None


@dataclass(frozen=True)
class Evidence:
    """What is known of a candidate's parts. One gateway of three can neither block nor force one."""

    base_version: int
    current_parts: Mapping[str, Part]
    quorum: int
    trials: Sequence[Row]
    sealed: bytes | None  # after an encrypted round: the lessons that most gateways decrypted
    limits: RolloutConfig
    validation: dict[str, tuple[Scores, Scores]] = field(default_factory=dict)  # without and with each part

    def examiners_finding(self, task: Task) -> Finding | None:
        return next(
            (found for trial, found in self._findings(task.name) if trial.agent_id == task.examiner), None
        )

    def votes(self, name: str) -> list[tuple[Row, Finding]]:
        return [(trial, finding) for trial, finding in self._findings(name) if trial.votes]

    def regression(self, name: str) -> str | None:
        return self._validation_regression(name) or self._shadow_regression(name)

    def reported_scores(self, name: str) -> Scores | None:
        reported = [finding.scores for _, finding in self.votes(name) if finding.scores]
        reported.sort(key=lambda scores: scores.macro_f1)
        return reported[(len(reported) - 1) // 2] if reported else None

    def _findings(self, name: str) -> list[tuple[Row, Finding]]:
        return [
            (trial, Finding.model_validate(trial.findings[name]))
            for trial in self.trials
            if name in (trial.findings or {}) and self.sealed in (None, trial.sealed)
        ]

    def _validation_regression(self, name: str) -> str | None:
        if name in self.validation:
            before, after = self.validation[name]
            return validation_regression(after, before, self.base_version, self.limits)
        verdicts = [
            validation_regression(
                finding.scores, SCORES.validate_python(trial.scores), self.base_version, self.limits
            )
            for trial, finding in self.votes(name)
            if finding.scores and trial.scores
        ]
        if 2 * verdicts.count(None) > sum(trial.votes for trial in self.trials):
            return None
        return next(filter(None, verdicts), "too few gateways validated it")

    def _shadow_regression(self, name: str) -> str | None:
        votes = self.votes(name)
        rises = [finding.flagged / trial.records for trial, finding in votes if trial.records]
        if not rises:
            return "no gateway saw any traffic to try it on"
        if (rise := median_high(rises)) > self.limits.max_alert_rate_rise:
            return f"in shadow it flagged a further {rise:.2%} of all records"
        return None
