"""One incident's pcapng file, and the files of all incidents in a capture."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from feature_extractor.capture.frames import NO_TIME, Source
from feature_extractor.capture.pcapng import NO_PORT, PacketBlocks, PcapngEncoder, section_header
from feature_extractor.compiled.layout import SECOND
from feature_extractor.records.addresses import address_words
from federation.protocol.incident import Incident
from federation.protocol.packet_scope import PacketScope

_NEVER = np.iinfo(np.int64).max
_MANY_AT_ONCE = 8  # incidents, to select whose packets costs as much as to list a batch's hosts


def file_name(incident: Incident) -> str:
    start = datetime.fromtimestamp(incident.first_seen, UTC)
    return f"{start:%Y%m%dT%H%M%SZ}-{incident.severity}-{incident.kind}-{incident.id}.pcapng"


class EvidenceFile:
    def __init__(self, folder: Path, incident: Incident, encoder: PcapngEncoder) -> None:
        self.path, self.size = folder / file_name(incident), 0
        self._summary, self._encoder, self._interfaces_written = incident.summary, encoder, 0
        self.revise(incident)

    def revise(self, incident: Incident) -> None:
        path = self.path.with_name(file_name(incident))
        if self.size and path != self.path:
            self.path.rename(path)
        self.path, self._scope = path, PacketScope.of(incident)
        self.hosts = list(map(address_words, self._scope.addresses))
        self.span = (
            self._scope.start * SECOND,
            _NEVER if self._scope.end is None else self._scope.end * SECOND,
        )

    def select(self, blocks: PacketBlocks) -> NDArray[np.bool_]:
        ends, scope = blocks.ends, self._scope
        wanted = (ends["ts"] >= self.span[0]) & (ends["ts"] <= self.span[1])
        if not wanted.any():
            return wanted
        for high, low in self.hosts:
            is_source = (ends["src"]["low"] == low) & (ends["src"]["high"] == high)
            is_target = (ends["dst"]["low"] == low) & (ends["dst"]["high"] == high)
            wanted &= is_source | is_target
        if scope.protocol is not None:
            wanted &= ends["protocol"] == scope.protocol
        if scope.port is not None:
            on_port = (ends["src_port"] == scope.port) | (ends["dst_port"] == scope.port)
            wanted &= on_port | (ends["dst_port"] == NO_PORT)
        return wanted

    def append(self, packets: bytes) -> None:
        """The file is open only meanwhile, since thousands of incidents may be."""
        interfaces = self._encoder.interfaces()
        header = b"" if self.size else section_header(self._summary)
        flags = os.O_WRONLY | (os.O_APPEND if self.size else os.O_CREAT | os.O_EXCL)
        with os.fdopen(os.open(self.path, flags, 0o600), "wb") as file:
            self.size += file.write(b"".join([header, *interfaces[self._interfaces_written :], packets]))
        self._interfaces_written = len(interfaces)


def write_evidence(source: Source, incidents: Iterable[Incident], folder: Path) -> None:
    """Reads the captures that gave these incidents once more, so that no packet of theirs is missed."""
    encoder = PcapngEncoder(source.batch)
    files = [EvidenceFile(folder, incident, encoder) for incident in incidents]
    starts, ends = np.array([file.span for file in files]).reshape(-1, 2).T
    batch = source.batch[0]
    for _ in source.fill():
        if not len(times := batch["frames"]["ts"][: batch["count"]]):
            continue
        earliest = times.min()
        latest = _NEVER if earliest == NO_TIME else times.max()
        current = [files[number] for number in np.flatnonzero((starts <= latest) & (ends >= earliest))]
        if not current:
            encoder.pass_over(times[-1])
            continue
        blocks = encoder.encode()
        for file in _with_hosts_in(blocks, current):
            if (wanted := file.select(blocks)).any():
                file.append(blocks.pick(wanted))


def _with_hosts_in(blocks: PacketBlocks, files: list[EvidenceFile]) -> list[EvidenceFile]:
    """A quick first look, for when many incidents go on at once."""
    if len(files) < _MANY_AT_ONCE:
        return files
    present = {*blocks.ends["src"]["low"].tolist(), *blocks.ends["dst"]["low"].tolist()}
    return [file for file in files if all(low in present for _, low in file.hosts)]
