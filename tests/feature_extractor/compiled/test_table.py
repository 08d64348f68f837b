"""The hash table's own code, run as plain Python, with keys that collide far more than hashed ones would."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from feature_extractor.compiled import table as tables
from feature_extractor.compiled.layout import NONE, layout
from feature_extractor.pipeline import Pipeline
from feature_extractor.relations.site import Site

SLOTS = 128


@pytest.fixture
def table(monkeypatch):
    def matches(words, at, mask, value):
        return sum(1 << place for place in range(16) if words[at + place] & mask == value)

    monkeypatch.setattr(tables, "matches", matches)
    monkeypatch.setattr(tables, "lowest_bit", lambda bits: (bits & -bits).bit_length() - 1)
    monkeypatch.setattr(tables, "clear", lambda slot: vars(slot).update(key=0, next_free=0, unlisted=False))
    slots = [SimpleNamespace(key=0, next_free=0, unlisted=False) for _ in range(SLOTS)]
    buckets = np.zeros(2 * SLOTS, np.int64)
    return SimpleNamespace(free=0, high_water=0, size=0, last_bucket=0, buckets=buckets, slots=slots)


@pytest.mark.parametrize("bits_alike", [0, 0xE0, 0x7FF << 52, 0x7FF << 52 | 0xF0])
def test_it_agrees_with_a_dict_and_is_empty_in_the_end(table, bits_alike):
    chance, listed, unlisted = random.Random(bits_alike), {}, []
    keys = [chance.getrandbits(63) | bits_alike for _ in range(200)]
    for key in chance.choices(keys, k=1500):
        assert tables.find(table, key) == listed.get(key, NONE)
        if key not in listed and not tables.is_full(table):
            listed[key] = tables.insert(table, key)
        elif key in listed and chance.random() < 0.1:
            unlisted.append(listed.pop(key))
            tables.unlist(table, unlisted[-1])
        elif key in listed and chance.random() < 0.5:
            tables.remove(table, listed.pop(key))
        elif unlisted and chance.random() < 0.2:
            tables.remove(table, unlisted.pop())
    assert table.high_water == SLOTS - 1 and table.size == len(listed) + len(unlisted)
    for index in [*listed.values(), *unlisted]:
        tables.remove(table, index)
    assert table.size == 0 and not table.buckets.any()


def test_a_small_table_uses_few_buckets(table):
    chance = random.Random(1)
    for _ in range(1000):
        tables.remove(table, tables.insert(table, chance.getrandbits(63)))
    assert table.last_bucket == 0


def tables_in(kind):
    kind = kind.base
    if "buckets" in (kind.names or ()):
        yield kind
    for name in kind.names or ():
        yield from tables_in(kind[name])


@pytest.mark.parametrize("state", [Pipeline, Site])
def test_every_table_has_the_buckets_that_it_will_need(state):
    sizes = [(kind["slots"].shape[0], kind["buckets"].shape[0]) for kind in tables_in(layout(state))]
    assert len(sizes) >= 5
    for slots, buckets in sizes:
        assert slots.bit_count() == 1 and 8 <= slots <= tables.MOST_SLOTS and buckets == 2 * slots
