"""The agent's `[detection]` table. Plain dataclasses, so that `replay` starts without pydantic."""

from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Literal

from feature_extractor.protocols.operation import METERING_PORTS, Action
from feature_extractor.relations.tables import MAX_NETWORKS
from federation.protocol.maintenance import Maintenance
from runtime.detection_settings.grid import GridSettings
from runtime.detection_settings.markers import BesideConfig, Bounds
from runtime.detection_settings.services import ROLE_NAMES, services_named

Limit = Annotated[int, Bounds(ge=1, le=100_000)]
RoleName = Literal["head-end", "meter", "master", "outstation", "server", "workstation", "outside"]
Network = IPv4Network | IPv6Network
ANY = "any"
_MOST_NAMED = MAX_NETWORKS - 24  # which leaves room for the private ranges


def _network(text: str) -> Network:
    return ip_network(text.strip(), strict=False)


@dataclass(frozen=True)
class MeteringSettings:
    ports: tuple[Annotated[int, Bounds(ge=1, le=65535)], ...] = METERING_PORTS
    head_ends: tuple[str, ...] = ()  # addresses or networks; learned if there are none
    meters_per_minute: Limit = 50
    meters_per_hour: Limit = 100
    meters_per_day: Limit = 250
    rejections: Limit = 20
    denied_objects: Limit = 50
    malformed_frames: Limit = 20
    maintenance: tuple[Maintenance, ...] = ()

    def __post_init__(self) -> None:
        self.head_end_networks()

    def head_end_networks(self) -> list[Network]:
        return list(map(_network, self.head_ends))


@dataclass(frozen=True)
class NamedNetwork:
    """Addresses that belong to the site, unless their role is "outside"."""

    name: str
    addresses: tuple[str, ...]  # single ones, or networks
    role: RoleName | None = None  # by default, each host's role follows from what it does

    def __post_init__(self) -> None:
        if not self.networks():
            raise ValueError(f"the network {self.name!r} has no addresses")

    def networks(self) -> list[Network]:
        return list(map(_network, self.addresses))


@dataclass(frozen=True)
class Expected:
    """A relation that is never reported as new. An end is an address, a network, its name, or a role."""

    client: str = ANY
    server: str = ANY
    service: str = ANY  # such as "modbus", "ssh" or "tcp/8443"
    actions: tuple[str, ...] = ()  # the changes that it may make. Reading needs no mention.

    def __post_init__(self) -> None:
        if self.client.strip().lower() == self.server.strip().lower() == self.service.strip().lower() == ANY:
            raise ValueError("an expected relation needs a client, a server or a service")
        if self.service.strip().lower() != ANY:
            services_named(self.service)
        self.allowed_actions()

    def allowed_actions(self) -> set[Action]:
        try:
            return {Action[name.strip().upper()] for name in self.actions}
        except KeyError as error:
            known = ", ".join(action.name.lower() for action in Action)
            raise ValueError(f"unknown action {error.args[0].lower()!r}: use one of {known}") from None


@dataclass(frozen=True)
class DetectionSettings:
    learning_hours: Annotated[float, Bounds(ge=0)] = 24
    silent_meters: Limit = 10
    volume_factor: Annotated[float, Bounds(ge=2)] = 10
    networks: tuple[NamedNetwork, ...] = ()
    expected: Annotated[tuple[Expected, ...], Bounds(max_length=1000)] = ()
    watch_list: Annotated[Path, BesideConfig()] | None = None
    metering: MeteringSettings = MeteringSettings()
    grid: GridSettings = GridSettings()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        if sum(len(named.addresses) for named in self.networks) > _MOST_NAMED:
            raise ValueError(f"at most {_MOST_NAMED:,} addresses and networks can be named")
        for relation in self.expected:
            self.hosts_named(relation.client)
            self.hosts_named(relation.server)

    def hosts_named(self, text: str) -> list[Network] | str:
        """What one end of an expected relation stands for: networks, or else a role or ANY."""
        word = text.strip().lower()
        named = [network for network in self.networks if network.name.strip().lower() == word]
        if named:
            return [network for each in named for network in each.networks()]
        if word == ANY or word in ROLE_NAMES.values():
            return word
        try:
            return [_network(word)]
        except ValueError:
            raise ValueError(f"{text!r} is no address, network, name of a network or role") from None
