"""A model as one file: a network, the small parts beside it, and a digest of them all.

The network is a schema, an architecture, an ONNX graph and weights. The graph names its weights without
holding them, so the next version needs neither torch nor onnx. A bundle with no parts is written in format 1.
Format 2 holds a file of format 1 and the parts, so parts can be changed where the network is sealed.
Format 3 is the same, with a model of normal that release 0.2.0 cannot read.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np

from feature_extractor.errors import InputError
from feature_extractor.system.files import write_atomically
from models.architecture import Architecture
from models.archive import NewerFormatError, array_names, naming, pack, unpacked
from models.parts import Part, PartKind, Weights, flattened, shaped_like, shapes_of
from models.schema import Floats, Schema

KIND = "model bundle"
FORMAT = 3  # the newest that this release reads
MAX_BUNDLE_BYTES = 64 << 20
_WEIGHT = "weights/"


@dataclass(frozen=True, eq=False)
class Bundle:
    schema: Schema
    architecture: Architecture
    graph: bytes = field(repr=False)
    weights: Weights = field(repr=False)
    version: int = 0
    origin: Mapping[str, Any] = field(default_factory=dict)  # which rows of a data set it was trained on
    parts: Mapping[str, Part] = field(default_factory=dict)  # by name, the oldest first

    @cached_property
    def digest(self) -> str:
        """SHA-256 in hex, over everything in the bundle including its version."""
        return hashlib.sha256(self.to_bytes()).hexdigest() if self.parts else self._network_digest()

    @property
    def parameters(self) -> int:
        return sum(array.size for array in self.weights.values())

    def with_weights(self, weights: Weights, version: int | None = None) -> Self:
        """The same network with other weights, by default as the next version."""
        if shapes_of(weights) != shapes_of(self.weights):
            raise InputError("the weights do not fit the model")
        arrays = {name: np.array(array, np.float32) for name, array in weights.items()}
        _require_finite(arrays)
        return replace(self, weights=arrays, version=self.version + 1 if version is None else version)

    def parts_of(self, kind: PartKind) -> dict[str, Part]:
        return {name: part for name, part in self.parts.items() if part.kind == kind}

    def vector(self) -> Floats:
        """The network's weights in one array."""
        return flattened(self.weights)

    def weights_from(self, vector: np.ndarray) -> dict[str, Floats]:
        """The inverse of `vector`."""
        return shaped_like(self.weights, vector)

    def to_bytes(self) -> bytes:
        network = pack(KIND, {**self._description(), "digest": self._network_digest()}, self._arrays())
        return join_parts(network, self.parts)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        if len(data) > MAX_BUNDLE_BYTES:
            raise InputError(f"not a Meterwatch {KIND}: larger than {MAX_BUNDLE_BYTES >> 20} MiB")
        network, parts = split_parts(data)
        if any(part.sealed for part in parts.values()):
            raise InputError(f"the {KIND} is encrypted: only the gateways can read it")
        with unpacked(KIND, network) as (description, arrays):
            graph = arrays.pop("graph").tobytes()
            bundle = cls(
                Schema.from_dict(description["schema"]),
                Architecture.from_dict(description["architecture"]),
                graph,
                {name.removeprefix(_WEIGHT): arrays[name] for name in sorted(arrays)},
                int(description["version"]),
                dict(description["origin"]),
                parts,
            )
            if bundle._network_digest() != description["digest"]:
                raise InputError(f"the {KIND} is damaged: its digest does not match")
            _require_finite(bundle.weights)
            return bundle

    def save(self, path: Path | str) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def load(cls, path: Path | str) -> Self:
        with naming(path), Path(path).open("rb") as file:
            return cls.from_bytes(file.read(MAX_BUNDLE_BYTES + 1))

    def _network_digest(self) -> str:
        return hashlib.sha256(pack(KIND, self._description(), self._arrays())).hexdigest()

    def _description(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "origin": self.origin,
            "schema": asdict(self.schema),
            "architecture": asdict(self.architecture),
        }

    def _arrays(self) -> dict[str, np.ndarray]:
        weights = {_WEIGHT + name: array for name, array in self.weights.items()}
        return {"graph": np.frombuffer(self.graph, np.uint8), **weights}


def join_parts(network: bytes, parts: Mapping[str, Part]) -> bytes:
    """`network` is a file of format 1, which may be sealed."""
    if not parts:
        return network
    arrays: dict[str, np.ndarray] = {"network": np.frombuffer(network, np.uint8)}
    described = []
    for name, part in parts.items():
        arrays |= {f"{name}/{_WEIGHT}{key}": array for key, array in part.weights.items()}
        if part.sealed:
            arrays[f"{name}/sealed"] = np.frombuffer(part.sealed, np.uint8)
        fields = {"kind": part.kind, "about": part.about, "fleet_key": part.fleet_key}
        described.append({"name": name, "weights": sorted(part.weights), **fields})
    description = {"format": max(part.bundle_format for part in parts.values()), "parts": described}
    digest = hashlib.sha256(pack(KIND, description, arrays)).hexdigest()
    return pack(KIND, {**description, "digest": digest}, arrays)


def split_parts(data: bytes) -> tuple[bytes, dict[str, Part]]:
    """The inverse of `join_parts`."""
    if "network" not in array_names(data):
        return data, {}
    with unpacked(KIND, data, FORMAT) as (description, arrays):
        network = arrays["network"].tobytes()
        parts = {str(fields["name"]): _part(fields, arrays) for fields in description["parts"]}
        if join_parts(network, parts) != data:
            raise InputError(f"the {KIND} is damaged: its digest does not match")
        return network, parts


def _part(fields: dict[str, Any], arrays: dict[str, np.ndarray]) -> Part:
    if fields["kind"] not in get_args(PartKind):
        raise NewerFormatError(f"this {KIND} has a part that only a newer Meterwatch reads")
    name = fields["name"]
    weights = {key: arrays[f"{name}/{_WEIGHT}{key}"].astype(np.float32) for key in fields["weights"]}
    _require_finite(weights)
    sealed = arrays[f"{name}/sealed"].tobytes() if fields["fleet_key"] else b""
    return Part(fields["kind"], dict(fields["about"]), weights, sealed, fields["fleet_key"])


def _require_finite(weights: Weights) -> None:
    if not all(np.isfinite(array).all() for array in weights.values()):
        raise InputError("the model's weights are not finite numbers")
