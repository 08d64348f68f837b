"""The gateway's keys for encrypted aggregation, if it has any. A replaced key file is taken up at once."""

import logging
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from feature_extractor.errors import InputError
from federation.learning.key_authority import GatewayKeys
from federation.learning.tasks import Start, Task, starting_parts, trained_parts
from federation.learning.votes import holds_votes, open_votes
from models.archive import pack, unpacked
from models.bundle import Bundle, join_parts, split_parts
from models.parts import Part

log = logging.getLogger(__name__)

_WEIGHTS = "set of weights"


class Keyring:
    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._stamp = path.stat().st_mtime_ns if path else 0
        self._keys = GatewayKeys.load(path) if path else None

    @property
    def id(self) -> str | None:
        return self._keys.id if self._keys else None

    @property
    def held(self) -> GatewayKeys | None:
        return self._keys

    def refresh(self) -> bool:
        """Whether the key has changed."""
        before = self.id
        try:
            if self._path and self._path.exists() and (stamp := self._path.stat().st_mtime_ns) != self._stamp:
                self._stamp = stamp
                self._keys = GatewayKeys.load(self._path)
        except (InputError, OSError) as error:
            log.error("keeping fleet key %s: %s", before, error)
        return self.id != before

    def _unsealed(self, content: bytes, key_id: str | None) -> bytes:
        return self._required().unseal(content, key_id) if key_id else content

    def opened(self, content: bytes, network_key: str | None) -> Bundle:
        """A release, in which any part may be sealed. So is the network, if the first release trained it."""
        network, parts = split_parts(content)
        network = self._unsealed(network, network_key)
        return Bundle.from_bytes(join_parts(network, self.opened_parts(parts)))

    def opened_parts(self, parts: Mapping[str, Part]) -> dict[str, Part]:
        return {name: self._unsealed_part(part) for name, part in parts.items()}

    def _unsealed_part(self, part: Part) -> Part:
        if not part.fleet_key:
            return part
        if holds_votes(part):
            return open_votes(self._required(), part)
        with unpacked(_WEIGHTS, self._unsealed(part.sealed, part.fleet_key)) as (_, weights):
            return Part(part.kind, part.about, weights)

    def sealed(self, parts: Mapping[str, Part]) -> bytes:
        keys = self._required()
        sealed = {
            name: Part(part.kind, part.about, {}, keys.seal(pack(_WEIGHTS, {}, part.weights)), keys.id)
            for name, part in parts.items()
        }
        return join_parts(b"", sealed)

    def decrypted(self, base: Bundle, tasks: Sequence[Task], total: bytes) -> dict[str, Part]:
        """The lessons that the sum of an encrypted round gives."""
        if not find_spec("tenseal"):
            raise InputError("decrypting it needs the extra `train`")
        from federation.learning.encryption import open_sum

        parts = starting_parts(tasks, base.schema, base.parts)
        start = Start.of(tasks, parts).summed
        changes, voices = open_sum(self._required().for_sums, start, total)
        return trained_parts(tasks, parts, start.moved(changes, {}, 0), voices)

    def _required(self) -> GatewayKeys:
        if self._keys is None:
            raise InputError("it is encrypted, and this gateway has no fleet_key")
        return self._keys
