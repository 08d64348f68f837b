"""UNSW-NB15 (Moustafa and Slay, 2015): the official training and testing partitions."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from models.datasets.tables import Table, read_table, spelling
from models.samples import Samples
from models.schema import Column, Schema

TRAIN_FILES = ("*train*.*",)
TEST_FILES = ("*test*.*",)
TEST_SHARE = 0.4

CLASSES = (
    "normal", "generic", "exploits", "fuzzers", "dos", "reconnaissance", "analysis", "backdoor", "shellcode",
    "worms",
)  # fmt: skip
# The rest of the 133 protocols are one sweep through the IP protocol numbers.
_PROTOCOLS = ("tcp", "udp", "unas", "arp", "ospf", "sctp", "icmp", "igmp", "other")
_SERVICES = (
    "-", "dns", "http", "smtp", "ftp", "ftp-data", "pop3", "ssh", "ssl", "snmp", "dhcp", "radius", "irc",
    "other",
)  # fmt: skip
_STATES = ("FIN", "INT", "CON", "REQ", "RST", "other")

# name: vocabulary, or (upper, pieces)
_COLUMNS: dict[str, tuple] = {
    "dur": (63, 6), "proto": _PROTOCOLS, "service": _SERVICES, "state": _STATES,
    "spkts": (1023, 10), "dpkts": (1023, 10), "sbytes": (2**17, 68), "dbytes": (2**17, 34),
    "rate": (2**20, 6), "sttl": (255, 4), "dttl": (255, 4), "sload": (2**30, 6), "dload": (2**24, 6),
    "sloss": (255, 6), "dloss": (255, 6), "sinpkt": (65_535, 6), "dinpkt": (4095, 4),
    "sjit": (65_535, 4), "djit": (65_535, 4), "swin": (255, 1), "stcpb": (2**32, 1), "dtcpb": (2**32, 1),
    "dwin": (255, 1), "tcprtt": (0.4, 4), "synack": (0.2, 4), "ackdat": (0.2, 4),
    "smean": (2047, 55), "dmean": (2047, 22), "trans_depth": (3, 2), "response_body_len": (2**16, 4),
    "ct_srv_src": (63, 6), "ct_state_ttl": (7, 3), "ct_dst_ltm": (63, 6), "ct_src_dport_ltm": (63, 6),
    "ct_dst_sport_ltm": (63, 6), "ct_dst_src_ltm": (63, 6), "is_ftp_login": (1, 1), "ct_ftp_cmd": (1, 1),
    "ct_flw_http_mthd": (7, 3), "ct_src_ltm": (63, 6), "ct_srv_dst": (63, 6), "is_sm_ips_ports": (1, 1),
}  # fmt: skip

UNSW_NB15 = Schema(
    "unsw-nb15",
    1,
    tuple(
        Column(name, kind) if isinstance(kind[0], str) else Column(name, (), *kind)
        for name, kind in _COLUMNS.items()
    ),
    CLASSES,
)
# The testbed's attackers and its ordinary hosts differ in TTL, which nearly gives the label away.
WITHOUT_TTL = replace(UNSW_NB15, columns=tuple(c for c in UNSW_NB15.columns if "ttl" not in c.name))

_LAYOUTS = (("id", *_COLUMNS, "attack_cat", "label"), (*_COLUMNS, "attack_cat", "label"))


def read(path: Path) -> Samples:
    table = read_table(path, _LAYOUTS, {})
    features = np.column_stack([_values(table, column) for column in UNSW_NB15.columns])
    known = {name: index for index, name in enumerate(CLASSES)}
    return Samples(
        UNSW_NB15, features, table.indexes("attack_cat", {**known, "backdoors": known["backdoor"]})
    )


def _values(table: Table, column: Column) -> np.ndarray:
    if not column.vocabulary:
        return table.numbers(column.name)
    known = {spelling(word): index for index, word in enumerate(column.vocabulary)}
    return table.indexes(column.name, known, otherwise=known["other"]).astype(np.float32)
