"""The coordinator's config file. docs/configuration.md describes each key."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from coordinator.console_settings import ConsoleSettings
from federation.settings import (
    ConfigPath,
    Port,
    Section,
    ServiceConfig,
    Share,
    default_state_dir,
    is_loopback,
)


class EnrolmentConfig(Section):
    port: Port = 8443
    certificate_days: PositiveFloat = 90


class BrokerConfig(Section):
    host: str | None = None  # default: the first of `hosts` for gateways, loopback for the coordinator
    port: Port = 8883
    tls: bool = True
    shared_subscription: bool = False
    reload_command: list[str] = Field(default=[])


class IngestConfig(Section):
    incidents_per_hour: PositiveInt = 20_000  # for each gateway


class RoundsConfig(Section):
    aggregation: Literal["robust", "encrypted", "fedavg"] = "robust"
    interval_seconds: PositiveFloat = 6 * 3600
    deadline_seconds: PositiveFloat = 3600
    clients: PositiveInt = 100
    quorum: PositiveInt = 3
    limit: PositiveInt | None = None  # open no more rounds once this many have given a release


class RolloutConfig(Section):
    max_recall_drop: Share = 0.02
    max_false_positive_rise: Share = 0.001
    max_alert_rate_rise: Share = 0.005
    shadow_agents: PositiveInt = 3
    shadow_seconds: PositiveFloat = 1800


class CoordinatorConfig(ServiceConfig):
    service = "coordinator"

    state_dir: ConfigPath = default_state_dir(service)
    database_url: str | None = None  # default: SQLite, in state_dir
    hosts: list[str] = Field(default=["localhost"], min_length=1)  # the names that gateways reach us by
    heartbeat_seconds: PositiveFloat = 300
    console: ConsoleSettings = ConsoleSettings()
    enrolment: EnrolmentConfig = EnrolmentConfig()
    broker: BrokerConfig = BrokerConfig()
    ingest: IngestConfig = IngestConfig()
    rounds: RoundsConfig = RoundsConfig()
    rollout: RolloutConfig = RolloutConfig()

    @property
    def database(self) -> str:
        return self.database_url or f"sqlite:///{self.state_dir / 'coordinator.db'}"

    @property
    def enrolment_url(self) -> str:
        host = self.hosts[0]
        return f"https://{f'[{host}]' if ':' in host else host}:{self.enrolment.port}"

    @property
    def silent_after_seconds(self) -> float:
        """How long a gateway may say nothing before it counts as gone."""
        return 2.5 * self.heartbeat_seconds + 10

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.broker.tls and not is_loopback(self.broker.host or self.hosts[0]):
            raise ValueError("broker.tls can be false only for a broker on loopback")
        if self.rounds.quorum > self.rounds.clients:
            raise ValueError("rounds.quorum cannot be above rounds.clients")
        if self.rounds.aggregation == "encrypted" and self.rounds.quorum < 3:
            raise ValueError("encrypted aggregation needs a rounds.quorum of 3 or more")
        return self
