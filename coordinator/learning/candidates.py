"""Combines a closed round's updates into a candidate: the parts that gateways then try in shadow."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, Row, select

from coordinator.config import CoordinatorConfig
from coordinator.learning.outgoing import tasks_of
from coordinator.learning.registry import content_of, readable_bundle, release_of
from coordinator.store.tables.learning import Participant
from feature_extractor.errors import InputError
from federation.learning.aggregation import server_round
from federation.learning.encrypted_round import collect
from federation.learning.settings import RoundSettings
from federation.learning.tasks import Start, starting_parts, trained_parts
from models.bundle import join_parts, split_parts
from models.schema import Floats

if TYPE_CHECKING:
    from federation.learning.encryption import SummingKey


@dataclass(frozen=True)
class Outcome:
    content: bytes = b""  # the trained parts, or what an encrypted round has in their place
    failure: str = ""
    left_out: dict[str, str] = field(default_factory=dict)
    limited: dict[str, str] = field(default_factory=dict)


def summing_key_id(config: CoordinatorConfig) -> str | None:
    """The key that a gateway must hold to take part, if any."""
    return _summing_key(config).id if config.rounds.aggregation == "encrypted" else None


def most_invited(config: CoordinatorConfig) -> int:
    if config.rounds.aggregation != "encrypted":
        return config.rounds.clients
    from federation.learning.encryption import MOST_UPDATES

    return min(config.rounds.clients, MOST_UPDATES)  # it also bounds the votes that a release carries


def combine(connection: Connection, round_: Row, config: CoordinatorConfig) -> Outcome:
    submitted = select(Participant.agent_id, Participant.update).filter_by(
        round_id=round_.id, status="submitted"
    )
    updates = {name: content or b"" for name, content in connection.execute(submitted)}
    if len(updates) < round_.quorum:
        return Outcome(failure=f"{len(updates)} gateways sent an update, and the quorum is {round_.quorum}")
    base, tasks = release_of(connection, round_.base_version), tasks_of(round_)
    held = split_parts(content_of(connection, base))[1]
    parts = starting_parts(tasks, readable_bundle(connection, base).schema, held)
    start = Start.of(tasks, parts)
    if round_.fleet_key:
        collected = collect(_summing_key(config), start, updates)
        if len(collected.used) < round_.quorum:
            return _too_few_usable(round_, len(collected.used), collected.left_out)
        return Outcome(collected.candidate, left_out=collected.left_out)
    settings = RoundSettings.model_validate(round_.settings)
    result = server_round(start, updates, settings.aggregation)
    if result.well_formed < round_.quorum:
        return _too_few_usable(round_, result.well_formed, result.left_out)
    weights = start.moved(result.changes, _previous_weights(connection, base), settings.momentum)
    content = join_parts(b"", trained_parts(tasks, parts, weights, result.voices))
    return Outcome(content, left_out=result.left_out, limited=result.limited)


def _previous_weights(connection: Connection, base: Row) -> dict[str, Floats]:
    """Of the drafts in the release that the base was trained from, for momentum."""
    if not base.round_id:
        return {}
    parts = readable_bundle(connection, release_of(connection, base.parent_version)).parts_of("lesson")
    return {name: part.vector() for name, part in parts.items()}


def _summing_key(config: CoordinatorConfig) -> "SummingKey":
    if config.summing_key is None:
        raise InputError("encrypted aggregation needs summing_key")
    return _loaded(config.summing_key, config.summing_key.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _loaded(path: Path, _modified: int) -> "SummingKey":
    from federation.learning.encryption import SummingKey

    return SummingKey.load(path)


def _too_few_usable(round_: Row, usable: int, left_out: dict[str, str]) -> Outcome:
    return Outcome(
        failure=f"{usable} updates were usable, and the quorum is {round_.quorum}", left_out=left_out
    )
