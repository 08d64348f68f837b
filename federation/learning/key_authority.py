"""The offline authority of encrypted aggregation, and the file of secrets that it gives to gateways."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from feature_extractor.errors import InputError
from feature_extractor.system.files import write_atomically
from models.archive import naming, pack, unpacked

if TYPE_CHECKING:
    from federation.learning.encryption import FleetKey

GATEWAY_FILE, COORDINATOR_FILE = "fleet.key", "summing.key"
_KIND = "gateway key file"


@dataclass(frozen=True)
class GatewayKeys:
    id: str
    fleet_key: bytes  # a federation.learning.encryption.FleetKey
    # By key id. The earlier ones stay, because the current model may have been sealed under one of them.
    sealing: dict[str, str]

    @classmethod
    def generate(cls, earlier: dict[str, str] | None = None) -> Self:
        from federation.learning.encryption import FleetKey

        key = FleetKey.generate()
        return cls(key.id, key.to_bytes(), (earlier or {}) | {key.id: secrets.token_hex(64)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with unpacked(_KIND, data) as (description, arrays):
            return cls(description["id"], arrays["fleet_key"].tobytes(), description["sealing"])

    @classmethod
    def load(cls, path: Path) -> Self:
        with naming(path):
            return cls.from_bytes(path.read_bytes())

    def to_bytes(self) -> bytes:
        arrays = {"fleet_key": np.frombuffer(self.fleet_key, np.uint8)}
        return pack(_KIND, {"id": self.id, "sealing": self.sealing}, arrays)

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes(), 0o600)

    @cached_property
    def for_sums(self) -> "FleetKey":
        from federation.learning.encryption import FleetKey

        return FleetKey.from_bytes(self.fleet_key)

    def seal(self, model: bytes) -> bytes:
        """Deterministic, so that the coordinator can see whether gateways agree on a model it cannot read."""
        return AESSIV(bytes.fromhex(self.sealing[self.id])).encrypt(model, None)

    def require(self, key_id: str) -> None:
        if key_id not in self.sealing:
            raise InputError(f"it is sealed under fleet key {key_id}, and this gateway has {self.id}")

    def unseal(self, sealed: bytes, key_id: str) -> bytes:
        self.require(key_id)
        try:
            return AESSIV(bytes.fromhex(self.sealing[key_id])).decrypt(sealed, None)
        except InvalidTag:
            raise InputError("it does not decrypt") from None


def issue_keys(folder: Path) -> str:
    """Writes both files, in place of any earlier ones, and returns the new key's id."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    earlier = GatewayKeys.load(folder / GATEWAY_FILE).sealing if (folder / GATEWAY_FILE).exists() else {}
    keys = GatewayKeys.generate(earlier)
    keys.save(folder / GATEWAY_FILE)
    keys.for_sums.summing_key().save(folder / COORDINATOR_FILE)
    return keys.id
