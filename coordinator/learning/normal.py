"""Says which rounds train the fleet's model of normal, and reviews the result."""

from collections.abc import Collection
from dataclasses import replace
from statistics import median_high
from typing import Any

from sqlalchemy import Connection, Row, func, or_, select

from coordinator.config import CoordinatorConfig
from coordinator.learning.candidates import most_invited
from coordinator.learning.gates import Evidence, Review
from coordinator.store.tables.fleet import Agent
from federation.learning.normal_rounds import TASK, regression
from federation.learning.tasks import Task
from models.normal.model import PART
from models.parts import Part

# Sites differ, and each reports once what only it does. Past this share, the model does not fit the fleet.
_MOST_NEWLY_UNUSUAL = 0.5
_ROUNDS_TO_SETTLE = 4  # a vote depends on the current model, and stops changing after three rounds
_INTERVALS_ONCE_SETTLED = 4  # a day, at the usual interval
_ABSENT_SECONDS = 7 * 86_400  # a gateway that has been silent for longer is not expected to vote


def normal_due_at(config: CoordinatorConfig, base: Row, now: float) -> float:
    """A fleet's work hardly changes in six hours, so a settled model spares the gateways most rounds."""
    about = _about(base)
    if about.get("rounds", 0) < _ROUNDS_TO_SETTLE or about["asked_at"] > now:  # or our clock was set back
        return now
    return float(about["asked_at"] + _INTERVALS_ONCE_SETTLED * config.rounds.interval_seconds)


def normal_tasks(
    connection: Connection, config: CoordinatorConfig, base: Row, able: Collection[str], now: float
) -> list[Task]:
    """Private rounds leave it out: their clipping and noise would leave nothing usual."""
    if config.rounds.privacy or normal_due_at(config, base, now) > now:
        return []
    # Those that are offline or not yet upgraded count as asked, or whoever came first would be the fleet.
    could_train = or_(Agent.can_train, Agent.health["needs_upgrade"].as_boolean())
    expected = Agent.revoked_at.is_(None), Agent.last_seen > now - _ABSENT_SECONDS, could_train
    fleet = max(connection.scalars(select(func.count()).where(*expected)).one(), len(able))
    invited_share = min(most_invited(config) / max(len(able), 1), 1)
    rounds = _about(base).get("rounds", 0) + 1
    about = {"asked": round(fleet * invited_share), "asked_at": now, "rounds": rounds}
    return [TASK.model_copy(update={"about": about})]


def _about(release: Row) -> dict[str, Any]:
    return dict((release.parts or {}).get(PART, {}).get("about", {}))


def review_normal(task: Task, part: Part | None, evidence: Evidence) -> Review:
    sites = part.about.get("sites") if part else None
    if part is None or type(sites) is not int or sites < evidence.quorum:
        return Review(None)  # too few gateways have seen enough traffic yet
    if 2 * sites <= (asked := task.about.get("asked", 0)):
        return Review(None, f"only {sites} of {asked} gateways voted on the model of normal")
    # Whatever a gateway made of the lessons, it has tried this very part.
    votes = [finding for _, finding in replace(evidence, sealed=None).votes(task.name)]
    if part.sealed:
        problems = [finding.problem for finding in votes if finding.problem]
        problem = problems[0] if 2 * len(problems) > len(votes) else None
    else:
        problem = regression(evidence.current_parts.get(task.name), part)
    shares = [finding.flagged / finding.records for finding in votes if finding.records]
    if not problem and shares and (share := median_high(shares)) > _MOST_NEWLY_UNUSUAL:
        problem = (
            f"in shadow its model of normal found a further {share:.0%} of a site's sorts of exchange unusual"
        )
    return Review(None, problem) if problem else Review(replace(part, about={**part.about, **task.about}))
