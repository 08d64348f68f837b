"""Who talks to this site's meters, and which of them are its head-ends."""

from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Any

from edge_agent.detection.settings import MeteringSettings
from edge_agent.detection.site_age import DAY, PROBATION, SiteAge

MOST_CLIENTS = 4096
_MOST_LOGICAL_CLIENTS = _MOST_HABITS = 32


@dataclass(slots=True)
class Client:
    address: str
    polls: int = 0  # meters that have answered its reads
    is_accepted: bool = False  # by an operator
    is_suspect: bool = False  # part of an incident, so that learning does not clear it
    # Since when, by the site's age. The probation of a newcomer, and the logical addresses that it uses.
    stranger_since: float = 0
    reported: float = 0
    logical: list[int] = field(default_factory=list)
    habits: dict[str, list[float]] = field(default_factory=dict)  # a kind of change: first and last wave
    accusations: dict[str, str] = field(default_factory=dict)  # a kind of change: the latest incident


class Clients:
    def __init__(self, settings: MeteringSettings, age: SiteAge) -> None:
        self._networks, self._age = settings.head_end_networks(), age
        self._clients: dict[str, Client] = {}
        self._most_polls = 0

    def get(self, address: str) -> Client:
        """Past the limit, a client is judged afresh each time."""
        client = self._clients.get(address)
        if client is None:
            client = Client(address, stranger_since=0 if self._age.is_learning else self._age.seconds)
            if len(self._clients) < MOST_CLIENTS:
                self._clients[address] = client
        return client

    def count_polls(self, client: Client, meters: int) -> None:
        client.polls += meters
        if not (client.stranger_since or client.is_suspect):
            self._most_polls = max(self._most_polls, client.polls)

    def _is_listed(self, address: str) -> bool:
        return any(ip_address(address) in network for network in self._networks)

    def _is_on_probation(self, client: Client) -> bool:
        return 0 < client.stranger_since > self._age.seconds - PROBATION

    def is_intruder(self, client: Client) -> bool:
        """There is reason to think that the site's head-end is someone else."""
        if client.is_accepted:
            return False
        if self._networks:
            return not self._is_listed(client.address)
        if self._age.is_learning or client.is_suspect:
            return 2 * client.polls < self._most_polls
        return self._is_on_probation(client)

    def is_head_end(self, client: Client) -> bool:
        vouched_for = client.is_accepted or bool(self._networks) or client.polls > 0
        return vouched_for and not self.is_intruder(client)

    def is_server(self, address: str) -> bool:
        """Whether requests to this address are meters calling their head-end."""
        known = self._clients.get(address)
        return self._is_listed(address) or (known is not None and self.is_head_end(known))

    def is_news(self, client: Client, logical: set[int]) -> bool:
        """Note a contact, and say whether its address or logical client is worth a report."""
        unseen = sorted(logical - set(client.logical))[: _MOST_LOGICAL_CLIENTS - len(client.logical)]
        client.logical += unseen
        if client.address not in self._clients:
            return bool(self._networks) and self.is_intruder(client)
        if not self.is_intruder(client) or (self._age.is_learning and not self._networks):
            return bool(unseen) and not self._age.is_learning
        is_due = not client.reported or self._age.seconds - client.reported >= DAY
        client.reported = self._age.seconds if is_due else client.reported
        return is_due

    def is_habit(self, client: Client, change: str) -> bool:
        first, last = client.habits.get(change, (0, 0))
        return last - first >= PROBATION

    def note_wave(self, client: Client, change: str, customary: bool = False) -> None:
        """Waves that go on for a week become a habit. So, at once, does what came with the first polls."""
        if change in client.habits or len(client.habits) < _MOST_HABITS:
            first = -PROBATION if customary else client.habits.get(change, [self._age.seconds])[0]
            client.habits[change] = [first, self._age.seconds]

    def accuse(self, client: Client, incident_id: str, change: str = "") -> None:
        """The incident says that it is no head-end or, with `change`, that this change is unusual for it."""
        client.is_suspect |= not change
        client.accusations[change] = incident_id
        if len(client.accusations) > _MOST_HABITS:
            del client.accusations[next(iter(client.accusations))]

    def acquit(self, incident_id: str) -> None:
        for client in self._clients.values():
            for change in [
                change for change, accuser in client.accusations.items() if accuser == incident_id
            ]:
                if change:
                    self.note_wave(client, change, customary=True)
                else:
                    client.is_accepted, client.is_suspect = True, False

    def describe(self) -> list[Client]:
        return list(self._clients.values())

    def restore(self, clients: list[dict[str, Any]]) -> None:
        self._clients = {fields["address"]: Client(**fields) for fields in clients}
        for client in self._clients.values():
            self.count_polls(client, 0)
