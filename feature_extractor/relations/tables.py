"""What is kept about a site's hosts, devices, address bindings and relations.

Fields are stored by name and enums by number, so the enums only grow at their ends. An age is in seconds
since the site was first watched. `first_seen` and `last_seen` are epoch seconds, and only for showing.
"""

from enum import IntEnum, auto
from typing import Annotated, Any

from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import Bool, Bytes, Float32, Int8, Int16, Int32, Int64
from feature_extractor.compiled.table import Slot, Table, insert, is_full, remove
from feature_extractor.decode.packet import Address

MAX_HOSTS = 1 << 17  # 100,000 meters, and room for churn
MAX_RELATIONS = 1 << 16
MAX_GROUPS = 1 << 15
MAX_NETWORKS = 1024
DYNAMIC_PORT = 32768  # stands for all above it, which systems hand out at random
MOST_SERVICES = 6  # listed for one host
TITLE_SIZE = 24  # a system title takes 8 bytes, and an AP title rarely 20
WINDOW = 900  # seconds over which rates are counted: the usual period of meter reading
DAY = 86400
MOST_WORTH = 30
VISITS_TO_KNOW = 4  # a meter's rhythm
_CANDIDATES = 16  # for eviction. With a table half full of junk, all are regulars once in 65,536 times.
_STRIDE = 40_503  # spreads the candidates over the slots, where neighbours arrived together


class Role(IntEnum):
    UNKNOWN = 0  # inside, and never heard
    HEAD_END = auto()
    METER = auto()
    MASTER = auto()
    OUTSTATION = auto()
    SERVER = auto()
    WORKSTATION = auto()
    OUTSIDE = auto()


class Purpose(IntEnum):
    """What a port or a decoded protocol is for."""

    OTHER = 0
    METERING = auto()
    CONTROL = auto()
    MESSAGING = auto()
    ROUTING = auto()
    LOGIN = auto()
    HOUSEKEEPING = auto()
    ADDRESSING = auto()  # DHCP, whose servers are judged by their announcements


class Claim(IntEnum):
    """What sets a relation apart from the site's ordinary conversations."""

    NONE = 0
    BINDING = auto()  # the client's address is at this hardware address
    DHCP_SERVER = auto()
    ROUTER = auto()
    WATCH_LIST = auto()  # one end is on the operator's list


class Standing(IntEnum):
    NEW = 0  # not judged yet
    WATCHED = auto()  # harmless so far
    DOUBTED = auto()  # every use of it is told
    # Those above make news at each use. Those below only at many times their usual rate.
    LEARNED = auto()
    EXCUSED = auto()  # new, but like what was learned
    TOLERATED = auto()  # reported once
    ACCEPTED = auto()  # by an operator's verdict
    EXPECTED = auto()  # by the config file


class Known(Slot):
    """What every entry has."""

    first_age: Int32
    last_age: Int32
    first_seen: Int64
    last_seen: Int64
    worth: Int8  # in how many windows it was seen again, up to MOST_WORTH
    is_unsaved: Bool
    is_unsent: Bool


class Load:
    """Traffic that fades with the time constant WINDOW. When steady, it is that of one window."""

    uses: Float32  # connections, or requests
    bytes: Float32


class Host(Known):
    address: Address
    hardware: Int64
    last_told: Int64  # the key of the last relation under which it made news as one of a group
    services: Annotated[list[Int32], MOST_SERVICES]  # IP protocol * 65536 + port
    load: Load  # as one of a group, since it then has no relation of its own to count in
    minute: Int32  # of the site's age, up to which the load has faded
    # Of a meter: when it last spoke, and the longest recent gap.
    heard: Int32
    gap: Float32
    visits: Int8
    is_silent: Bool
    role: Int8
    is_named: Bool  # the operator has given its role
    is_newcomer: Bool  # it appeared after the learning period
    has_announced: Bool  # its hardware address
    conduct: Int16  # bits, as in roles.py
    protocols: Int16  # a bit for each AppProtocol
    peers: Int16  # in the grid's protocols


class Device(Known):
    """A meter by what it says it is. Its fields are those of its latest operation."""

    device: Int64
    dst: Address
    unit: Int64
    dst_port: Int32
    app_protocol: Int8
    is_weak: Bool
    titled: Bool
    name_size: Int8
    name: Annotated[Bytes, TITLE_SIZE]


class Binding(Known):
    address: Address
    network: Int64  # stands for the VLAN
    hardware: Int64


class Terms:
    """What tells one relation from another.

    A connection has a `protocol` and `port`, an operation an `app_protocol` and `action`, and an
    announcement a `claim` and `hardware`. Where one end is a group, its address is zero.
    """

    client: Address
    server: Address
    hardware: Int64
    port: Int32
    protocol: Int8
    app_protocol: Int8
    action: Int8
    claim: Int8
    client_group: Int8  # a Role
    server_group: Int8


class Relation(Known):
    terms: Terms
    load: Load
    peak: Load
    uses: Int64  # in all
    refused: Int64  # of those
    vetted: Int64  # its outline when the fleet's model last passed it
    server_port: Int32  # the latest
    minute: Int32
    learns_until: Int32  # the age up to which its peak follows its load
    last_call: Int32
    surge_age: Int32  # when it last passed its peak many times over, and on how many days it has
    surges: Int8
    standing: Int8
    client_role: Int8
    server_role: Int8
    is_answered: Bool  # ever
    is_guessed: Bool  # its start was not seen, so client and server may be the other way round
    news: Int32  # its latest item, plus one


class Group(Known):
    """How many hosts of one role have the same relation with one other host."""

    members: Int32


class SiteTable(Table):
    hand: Int32
    evicted: Int64


class Hosts(SiteTable):
    buckets: Annotated[list[Int32], 2 * MAX_HOSTS]
    slots: Annotated[list[Host], MAX_HOSTS]


class Devices(SiteTable):
    buckets: Annotated[list[Int32], 2 * MAX_HOSTS]
    slots: Annotated[list[Device], MAX_HOSTS]


class Bindings(SiteTable):
    buckets: Annotated[list[Int32], 2 * MAX_HOSTS]
    slots: Annotated[list[Binding], MAX_HOSTS]


class Relations(SiteTable):
    buckets: Annotated[list[Int32], 2 * MAX_RELATIONS]
    slots: Annotated[list[Relation], MAX_RELATIONS]


class Groups(SiteTable):
    buckets: Annotated[list[Int32], 2 * MAX_GROUPS]
    slots: Annotated[list[Group], MAX_GROUPS]


@kernel
def address_key(secret: int, address: Address) -> int:
    return mix(secret, address.high, address.low)


@kernel
def binding_key(secret: int, address: Address, network: int) -> int:
    return mix(secret, address_key(secret, address), network)


@kernel
def relation_key(secret: int, terms: Terms) -> int:
    service = terms.port << 16 | terms.protocol << 8 | terms.app_protocol
    manner = terms.action << 12 | terms.claim << 8 | terms.client_group << 4 | terms.server_group
    client = mix(secret + manner, terms.client.high + terms.hardware, terms.client.low)
    return mix(secret + service, client + terms.server.high, terms.server.low)


@kernel
def _weight(entry: Any) -> int:
    """Each window in which an entry came back keeps it a day longer than one that was seen once."""
    return entry.last_age + entry.worth * DAY


@rare_kernel
def add(table: Any, key: int, age: int, seconds: int) -> int:
    """A new entry. A full table first gives up the lightest of a few."""
    if is_full(table):
        lightest = 1
        for attempt in range(_CANDIDATES):
            table.hand = (table.hand + _STRIDE) % (len(table.slots) - 1)
            candidate = table.hand + 1
            if attempt == 0 or _weight(table.slots[candidate]) < _weight(table.slots[lightest]):
                lightest = candidate
        remove(table, lightest)
        table.evicted += 1
    index = insert(table, key)
    entry = table.slots[index]
    entry.first_age = entry.last_age = age
    entry.first_seen = entry.last_seen = seconds
    mark_changed(entry)
    return index


@kernel
def mark_changed(entry: Any) -> None:
    entry.is_unsaved = entry.is_unsent = True


@kernel
def touch(entry: Any, age: int, seconds: int) -> None:
    if age > entry.last_age:
        if entry.worth < MOST_WORTH and age // WINDOW != entry.last_age // WINDOW:
            entry.worth += 1
        if age // DAY != entry.last_age // DAY:
            entry.is_unsent = True
        entry.last_age, entry.last_seen = age, seconds
        entry.first_seen = entry.first_seen or seconds  # the first release did not store it
