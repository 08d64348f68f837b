"""Votes on the model of normal: how they are counted, and how they travel in an encrypted round.

One gateway could add any number to a homomorphic sum, unseen. So votes are not summed under encryption.
Each is sealed under the gateways' key, the coordinator releases them without their names, and every gateway
counts them itself. A share travels as one byte, so no vote can weigh more than another.
"""

import secrets
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from feature_extractor.errors import InputError
from federation.learning.key_authority import GatewayKeys
from models.archive import array_names, pack, unpacked
from models.normal.model import NormalModel
from models.normal.shares import empty_weights
from models.parts import Part, flattened
from models.schema import Floats

# Shares are of at least this many of the gateways that were asked. However many honest ones stay away, a
# hostile third then comes to 44%, which is less than the share at which something is usual.
LEAST_COUNTED = 0.75
_ENTRIES = len(flattened(empty_weights()))
_LEVELS = 255
_PADDED_TO = 512  # bytes, so that a vote's length says little of how much its site does
_LEAST_PADDING = 16  # it is random, so that equal votes are sealed differently
MAX_VOTE_BYTES = _ENTRIES + 2 * _PADDED_TO
_KIND = "set of votes"


def counted(votes: np.ndarray, asked: int = 0) -> Floats:
    """The share of the sites for each entry. `votes` has one row for each, and no row counts for more."""
    return (votes.clip(0, 1).sum(axis=0) / max(len(votes), LEAST_COUNTED * asked, 1)).astype(np.float32)


def seal_vote(keys: GatewayKeys, vote: Floats) -> bytes:
    deflated = zlib.compress(np.rint(vote.clip(0, 1) * _LEVELS).astype(np.uint8).tobytes(), level=9)
    padding = _LEAST_PADDING + -(len(deflated) + _LEAST_PADDING) % _PADDED_TO
    return keys.seal(deflated + secrets.token_bytes(padding))


def collected_votes(sealed: Iterable[bytes], asked: int, key_id: str) -> Part:
    """The model of normal, as the coordinator holds it in an encrypted fleet."""
    votes = sorted(sealed)  # ciphertext is random, so this order does not tell whose they are
    arrays: dict[str, np.ndarray] = {
        "votes": np.frombuffer(b"".join(votes), np.uint8),
        "ends": np.cumsum([len(vote) for vote in votes], dtype=np.uint32),
    }
    part = NormalModel.from_vector(np.zeros(_ENTRIES), len(votes)).to_part()
    return replace(part, weights={}, sealed=pack(_KIND, {"asked": asked}, arrays), fleet_key=key_id)


def holds_votes(part: Part) -> bool:
    """Release 0.2.0 sealed the shares themselves."""
    return part.kind == "normal" and "votes" in array_names(part.sealed)


def open_votes(keys: GatewayKeys, part: Part) -> Part:
    """The model that they give. A vote that cannot be read counts as not cast."""
    key_id, votes = part.fleet_key or "", []
    keys.require(key_id)
    with unpacked(_KIND, part.sealed) as (description, arrays):
        for sealed in np.split(arrays["votes"], arrays["ends"][:-1]):
            with suppress(InputError, zlib.error):
                levels = zlib.decompressobj().decompress(keys.unseal(sealed.tobytes(), key_id), _ENTRIES + 1)
                if len(levels) == _ENTRIES:
                    votes.append(np.frombuffer(levels, np.uint8))
        shares = counted(np.reshape(votes, (-1, _ENTRIES)) / _LEVELS, int(description["asked"]))
    opened = NormalModel.from_vector(shares, len(votes)).to_part()
    return replace(opened, about={**part.about, **opened.about})
