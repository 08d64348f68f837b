"""The checks of a gateway."""

import socket
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import psutil

from edge_agent.config import AgentConfig
from edge_agent.fleet.identity import Identity
from edge_agent.health.status import ask
from feature_extractor.capture.libpcap import Handle, library
from feature_extractor.errors import InputError
from meterwatch.doctor import checks
from meterwatch.doctor.checks import CautionError, Check
from runtime.detection_settings.watch_list import read_watch_list


def agent_checks(config: AgentConfig) -> Iterator[Check]:
    yield "libpcap", _libpcap
    for name in config.capture.interfaces or [""]:
        yield "interface", partial(_interface, name, config.capture.filter, config.capture.buffer_mb << 20)
    if config.detection.watch_list:
        yield "watch-list", partial(_watch_list, config.detection.watch_list)
    yield "clock", checks.clock
    yield "certificate", partial(_certificate, config)
    yield "broker", partial(_broker, config)
    yield "disk", partial(checks.disk, config.state_dir)
    yield "memory", checks.memory_limit
    yield "training", partial(_training, config)
    yield "service", partial(_service, config)


def _libpcap() -> str:
    library()
    return "installed"


def _interface(name: str, bpf: str, buffer_size: int) -> str:
    states = psutil.net_if_stats()
    present = ", ".join(each for _, each in socket.if_nameindex())
    if not name:
        raise CautionError(f"none is configured: set capture.interfaces to some of {present}")
    if name != "any" and name not in states:
        raise InputError(f"there is no {name}: set capture.interfaces to some of {present}")
    if name != "any" and not states[name].isup:
        raise InputError(f"{name} is down: check its cable, and run `ip link set {name} up`")
    Handle(name, bpf, buffer_size).close()  # names a missing permission, or a bad filter
    return f"can capture on {name}"


def _watch_list(path: Path) -> str:
    return f"{len(read_watch_list(path)):,} addresses and networks"


def _identity(config: AgentConfig) -> Identity:
    identity = Identity.load(config.state_dir)
    if identity is None:
        raise CautionError("not enrolled, so it detects alone: run `meterwatch agent enroll URL TOKEN`")
    return identity


def _certificate(config: AgentConfig) -> str:
    identity = _identity(config)
    start, end = identity.certificate.not_valid_before_utc, identity.certificate.not_valid_after_utc
    if time.time() < start.timestamp():
        raise InputError(f"it is valid only from {start:%Y-%m-%d %H:%M} UTC: this machine's clock is behind")
    if time.time() > end.timestamp():
        raise InputError(f"it ran out on {end:%Y-%m-%d}: the agent renews it once it reaches {identity.url}")
    return f"for {identity.membership.name}, until {end:%Y-%m-%d}"


def _broker(config: AgentConfig) -> str:
    identity = Identity.load(config.state_dir)
    if identity is None:
        return "none is needed until it is enrolled"
    return checks.broker(
        (identity.membership.broker_host, identity.membership.broker_port), identity.broker_tls()
    )


def _training(config: AgentConfig) -> str:
    if config.training.when != "never" and not find_spec("torch"):
        raise CautionError("it gets new models but cannot help to train them: install the extra `train`")
    return f"when: {config.training.when}"


def _service(config: AgentConfig) -> str:
    status = ask(config.state_dir)
    if status is None:
        raise InputError(f"not running: {checks.not_running('agent')}")
    if status.health.problems:
        raise InputError("; ".join(status.health.problems))
    return f"running, with model version {status.model_version}, after {status.health.packets:,} packets"
