import random
import time
from collections import defaultdict
from dataclasses import replace
from ipaddress import ip_address, ip_network
from typing import get_args

import pytest

from coordinator.incidents import campaigns, search
from coordinator.incidents.inbox import InboxRequest, inbox
from coordinator.incidents.search import list_incidents
from coordinator.incidents.workflow import set_status
from federation.protocol.incident import Severity
from tests.incidents import incident

NOW = int(time.time())
ADDRESSES = ["10.0.0.1", "10.0.1.9", "10.1.0.1", "9.255.255.255", "11.0.0.0", "2001:db8::7", "::a00:1"]


def every_page(store, listing, **wanted):
    items, cursor = [], None
    while True:
        with store.read() as connection:
            page = listing(connection, InboxRequest(**wanted, cursor=cursor))
        items += page.items
        if (cursor := page.next) is None:
            return items


@pytest.fixture
def history(store):
    """Many share a time, as a batch from a gateway with a wrong clock does."""
    chance = random.Random(1)
    for place in range(90):
        source = chance.choice(ADDRESSES) if place % 3 else f"192.0.2.{place}"
        each = incident(
            at=NOW - 100 * chance.randrange(1, 25),
            category=chance.choice(["dos", "probe"]),
            severity=chance.choice(["low", "high"]),
            src_ip=source,
            summary=f"Scan of {1000 + place % 4:,} ports",
            dest_ip=chance.choice(ADDRESSES),
        )
        store.report(each, by=chance.choice(["north-1", "north-2", "south"]))
    with store.write() as connection:
        set_status(connection, range(1, 90, 4), "closed", "ana", NOW)
    return every_page(store, list_incidents, limit=500)


def inside(network, *addresses):
    return any(ip_address(address) in ip_network(network) for address in addresses)


FILTERS = [
    ({}, lambda _: True),
    ({"status": "open"}, lambda each: each.status == "new"),
    (
        {"status": "closed", "category": ["dos"]},
        lambda each: (each.status, each.category) == ("closed", "dos"),
    ),
    (
        {"severity": ["high"], "site": "south"},
        lambda each: (each.severity, each.agent_id) == ("high", "south"),
    ),
    (
        {"gateway": "north-1", "q": "scan 1001"},
        lambda each: each.agent_id == "north-1" and "1,001" in each.summary,
    ),
    ({"q": "1002"}, lambda each: "1,002" in each.summary),
    ({"site": "North"}, lambda each: each.agent_id != "south"),
    ({"address": "10.0.0.0/8"}, lambda each: inside("10.0.0.0/8", each.src_ip, each.dest_ip)),
    ({"source": "2001:db8::/32"}, lambda each: each.src_ip == "2001:db8::7"),
    ({"target": "0.0.0.0/0"}, lambda each: "." in each.dest_ip),
    (
        {"address": "10.0.0.0/8", "source": "192.0.2.0/24"},
        lambda each: inside("192.0.2.0/24", each.src_ip) and inside("10.0.0.0/8", each.dest_ip),
    ),
    (
        {"address": "10.0.0.0/16", "target": "10.0.0.0/8"},
        lambda each: inside("10.0.0.0/8", each.dest_ip) and inside("10.0.0.0/16", each.src_ip, each.dest_ip),
    ),
    ({"since": NOW - 1000, "until": NOW - 500}, lambda each: NOW - 1000 <= each.time < NOW - 500),
    (
        {"q": "10.0. dos"},
        lambda each: each.category == "dos" and inside("10.0.0.0/16", each.src_ip, each.dest_ip),
    ),
]


@pytest.mark.parametrize(
    ("short_walk", "most_from_index"),
    [(100, 100), (3, 100), (3, 3), (3, 20)],
    ids=["a walk by time", "a short walk, then an index", "a short walk, then a long one", "a longer leap"],
)
def test_filters_and_pages_give_what_a_plain_scan_does(
    store, history, monkeypatch, short_walk, most_from_index
):
    monkeypatch.setattr(search, "SHORT_WALK", short_walk)
    monkeypatch.setattr(search, "MOST_FROM_INDEX", most_from_index)
    assert len(history) == 90
    newest_first = sorted(history, key=lambda each: (each.time, each.number), reverse=True)
    for wanted, fits in FILTERS:
        expected = [each.number for each in newest_first if fits(each)]
        assert expected
        assert [each.number for each in every_page(store, list_incidents, **wanted, limit=7)] == expected


def test_an_address_that_neither_end_can_have_finds_nothing(store, history):
    assert not every_page(store, inbox, address="10.0.0.1", source="192.0.2.0/24", target="11.0.0.0")


@pytest.mark.parametrize("limit", [2, 50])
def test_the_inbox_shows_each_campaign_once_and_loses_nothing(store, history, limit):
    by_source = defaultdict(list)
    for each in history:
        if each.status == "new":
            by_source[each.src_ip].append(each)
    expected = {}
    for group in by_source.values():
        gateways = len({each.agent_id for each in group})
        worst = min(group, key=lambda each: (get_args(Severity).index(each.severity), -each.number))
        expected |= (
            {worst.number: (len(group), gateways)} if gateways > 1 else {each.number: None for each in group}
        )
    entries = every_page(store, inbox, status="open", limit=limit)
    shown = [
        (each.incident.number, each.campaign and (each.campaign.incidents, each.campaign.gateways))
        for each in entries
    ]
    assert sorted(shown) == sorted(expected.items())
    assert any(expected.values())
    assert len(every_page(store, inbox, status="open", source="10.0.0.1")) == len(by_source["10.0.0.1"])


def test_a_network_of_campaigns_still_shows_its_other_sources(store):
    store.report(incident(at=NOW - 900, src_ip="10.7.0.2"), incident(at=NOW - 900, dest_ip="10.7.0.1"))
    for place in range(12):
        store.report(incident(at=NOW - place, src_ip="10.7.0.1"), by=("north-1", "south")[place % 2])
    entries = every_page(store, inbox, address="10.7.0.0/30", limit=4)
    assert [each.incident.src_ip for each in entries] == ["10.7.0.1", "172.16.0.8", "10.7.0.2"]


def test_a_campaign_too_large_to_count_is_still_one_entry(store, monkeypatch):
    monkeypatch.setattr(campaigns, "COUNTED", 4)
    for place in range(12):
        store.report(incident(at=NOW - place), by=("north-1", "south")[place % 2])
    (entry,) = every_page(store, inbox, limit=2)
    assert (entry.campaign.incidents, entry.campaign.partial) == (4, True)


def test_search_reads_words_addresses_sites_and_numbers(store):
    store.report(incident())
    guessing = {"category": "r2l", "kind": "password-guessing", "technique": "T1110"}
    store.report(
        incident(**guessing, summary="40 SSH guesses on 2001:db8::5", dest_ip="2001:db8::5"), by="south"
    )
    for text, numbers in {
        "syn SCAN": [1],
        "SYN scan of 1,000 ports on 10.0.0.5": [1],
        "guess": [2],
        "password-guessing": [2],
        "t1110": [2],
        "r2l": [2],
        "2001:DB8::5": [2],
        "10.0.0.5:22": [1],
        "172.16.*": [1, 2],
        "North": [1],
        "ssh south": [2],
        "#2": [2],
        "2": [2],
        "40": [2],
        "1000 ports": [1],
        "999 ports": [],
        "40 scan": [],
        "ssh scan": [],
        "%": [],
    }.items():
        assert sorted(each.number for each in every_page(store, list_incidents, q=text)) == numbers, text


def test_search_follows_a_revision_and_finds_a_port_that_the_summary_does_not_name(store):
    first = incident(summary="3 Modbus writes from 02:42:AC:11:00:02", ports=1, dest_port=502)
    store.report(first)
    store.report(replace(first, revision=2, summary="70 Modbus writes from 02:42:AC:11:00:02"))
    for text, found in {"502": 1, "70 writes": 1, "3 writes": 0, "02:42:ac:11:00:02": 1}.items():
        assert len(every_page(store, list_incidents, q=text)) == found, text
