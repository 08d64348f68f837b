"""An encrypted round: what a gateway sends, and the candidate that the coordinator makes of the updates.

An update and a candidate are laid out like a bundle. In the network's place is the ciphertext of the parts
that are summed, if the round has any, and beside it are the sealed votes. TenSEAL is loaded only for a sum.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from feature_extractor.errors import InputError
from federation.learning.key_authority import GatewayKeys
from federation.learning.tasks import Start
from federation.learning.update import Changes
from federation.learning.votes import MAX_VOTE_BYTES, collected_votes, seal_vote
from models.bundle import join_parts, split_parts
from models.parts import Part

if TYPE_CHECKING:
    from federation.learning.encryption import SummingKey


@dataclass
class Collected:
    candidate: bytes = b""
    used: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # agent -> why


def encrypted_update(keys: GatewayKeys, start: Start, changes: Changes) -> bytes:
    ciphertext = b""
    if start.summed.weights:
        from federation.learning.encryption import encrypt_update

        ciphertext = encrypt_update(keys.for_sums, start.summed, changes)
    votes = {
        name: Part("normal", {}, sealed=seal_vote(keys, changes[name].values), fleet_key=keys.id)
        for name in start.asked.keys() & changes.keys()
    }
    return join_parts(ciphertext, votes)


def collect(key: "SummingKey", start: Start, updates: Mapping[str, bytes]) -> Collected:
    """One bad update never fails the round."""
    from federation.learning.encryption import FEWEST_UPDATES, sum_encrypted

    result, ciphertexts, votes, total = Collected(), {}, {}, b""
    for agent in sorted(updates):
        try:
            ciphertexts[agent], votes[agent] = _split(updates[agent], key.id)
        except InputError as error:
            result.left_out[agent] = str(error)
    if start.summed.weights:
        summed = sum_encrypted(key, start.summed, ciphertexts)
        total = summed.data or b""
        result.left_out |= summed.left_out
    result.used = [agent for agent in votes if agent not in result.left_out]
    parts = {}
    for name, asked in start.asked.items():
        cast = [votes[agent][name].sealed for agent in result.used if name in votes[agent]]
        if len(cast) >= FEWEST_UPDATES:  # among fewer, a gateway would know whose the other vote is
            parts[name] = collected_votes(cast, asked, key.id)
    result.candidate = join_parts(total, parts)
    return result


def _split(update: bytes, key_id: str) -> tuple[bytes, dict[str, Part]]:
    try:
        ciphertext, votes = split_parts(update)
    except InputError as error:
        raise InputError("the encrypted update is damaged") from error
    if any(vote.fleet_key != key_id for vote in votes.values()):
        raise InputError(f"its vote is not sealed under key {key_id}")
    if any(len(vote.sealed) > MAX_VOTE_BYTES for vote in votes.values()):
        raise InputError("its vote is larger than the model")
    return ciphertext, votes
