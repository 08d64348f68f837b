"""A fixed-size hash table, and first-in-first-out queues threaded through its slots.

A key is a 64-bit keyed hash and stands for the thing hashed: two things in a table of 65,536 share one
about once in 10^14 look-ups. Nothing is ordered by key, so results do not depend on the secret.

Reaching a slot at random costs more than all else, so only the slot that is wanted is ever touched. A bucket
is one cache line of 15 entries, each a slot's number under a few bits of its key, and a count of the keys
that found it full and went on to the next. Only as many buckets are used as the table has needed so far.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.compiled.intrinsics import COMPARED_AT_ONCE, clear, lowest_bit, matches, prefetch
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bool, Int32, Int64

MOST_SLOTS = 1 << 20
_BUCKET = COMPARED_AT_ONCE
_PASSED = _BUCKET - 1  # the place of a bucket's count
_ENTRIES = (1 << _PASSED) - 1  # a bit for each of its other places
_NUMBER, _TAG, _WHOLE = MOST_SLOTS - 1, (1 << 31) - MOST_SLOTS, -1  # masks for an entry
_HAND_LOOKS_AHEAD = 16


class Slot:
    key: Int64
    next_free: Int32
    unlisted: Bool


class QueuedSlot(Slot):
    older: Int32
    newer: Int32


class Table:
    """Subclasses add `slots`, a power of two of them, and twice as many Int32 as `buckets`."""

    free: Int32
    high_water: Int32
    size: Int32
    last_bucket: Int32  # where the last one in use begins, which is also the mask that picks one


class Queue:
    oldest: Int32
    newest: Int32
    length: Int32


@kernel
def is_full(table: Any) -> bool:
    return table.size == len(table.slots) - 1


@kernel
def _tag(key: int) -> int:
    return key >> 32 & _TAG


@kernel
def expect(table: Any, key: int) -> None:
    """A hint that `key` will be looked up soon."""
    prefetch(table.buckets, key & table.last_bucket)


@kernel
def expect_slot(table: Any, key: int) -> int:
    """A second hint, best given a little after `expect`. Returns the slot that most likely has the key."""
    bucket = key & table.last_bucket
    places = matches(table.buckets, bucket, _TAG, _tag(key)) & _ENTRIES
    if not places:
        return NONE
    index = table.buckets[bucket + lowest_bit(places)] & _NUMBER
    prefetch(table.slots, index)
    return index


@kernel
def find(table: Any, key: int) -> int:
    home = bucket = key & table.last_bucket
    while True:
        places = matches(table.buckets, bucket, _TAG, _tag(key)) & _ENTRIES
        while places:
            index = table.buckets[bucket + lowest_bit(places)] & _NUMBER
            if table.slots[index].key == key:
                return index
            places &= places - 1
        following = bucket + _BUCKET & table.last_bucket
        if table.buckets[bucket + _PASSED] == 0 or following == home:
            return NONE
        bucket = following


@kernel
def find_at(table: Any, key: int, likely: int) -> int:
    """As `find`, but first in the slot that `expect_slot` gave, however long ago."""
    slot = table.slots[likely]
    return likely if slot.key == key and not slot.unlisted else find(table, key)


@kernel
def _replace_entry(buckets: NDArray[np.int32], key: int, old: int, new: int) -> None:
    """Either is 0 for an empty place. The buckets on the way count one more key that passed, or one fewer."""
    for step in range(0, len(buckets), _BUCKET):
        bucket = (key & -_BUCKET) + step & len(buckets) - 1
        places = matches(buckets, bucket, _WHOLE, old) & _ENTRIES
        if places:
            buckets[bucket + lowest_bit(places)] = new
            return
        buckets[bucket + _PASSED] += 1 if new else -1


@kernel
def _list(table: Any, index: int) -> None:
    key = table.slots[index].key
    _replace_entry(table.buckets[: table.last_bucket + _BUCKET], key, NONE + 0, _tag(key) | index)


@kernel
def _empty(buckets: NDArray[np.int32]) -> None:
    """Apart, so that it is compiled once and not for each kind of table."""
    buckets[:] = 0


@rare_kernel
def _double_buckets(table: Any) -> None:
    """Only when no slot below `high_water` is free."""
    _empty(table.buckets[: table.last_bucket + _BUCKET])
    table.last_bucket = 2 * table.last_bucket + _BUCKET
    for index in range(1, table.high_water + 1):
        if not table.slots[index].unlisted:
            _list(table, index)


@kernel
def _unused_slot(table: Any) -> int:
    if 2 * table.high_water >= table.last_bucket + _BUCKET:
        _double_buckets(table)
    table.high_water += 1
    return table.high_water + 0  # widened, so that every caller sees one integer type


@kernel
def insert(table: Any, key: int) -> int:
    """A zeroed slot under `key`. The table must not be full. If two have one key, either may be found."""
    index = table.free or _unused_slot(table)
    slot = table.slots[index]
    if table.free != NONE:
        table.free = slot.next_free
    clear(slot)
    slot.key = key
    _list(table, index)
    table.size += 1
    return index


@kernel
def restore(table: Any, index: int, key: int) -> None:
    """Make findable a slot that was filled from a file. Begin at 1, and leave none out."""
    table.high_water, table.size = index - 1, index
    slot = table.slots[_unused_slot(table)]
    slot.key, slot.unlisted = key, False
    _list(table, index)


@kernel
def unlist(table: Any, index: int) -> None:
    """Make a slot unfindable. It stays in use until it is removed."""
    slot = table.slots[index]
    if not slot.unlisted:
        slot.unlisted = True
        _replace_entry(
            table.buckets[: table.last_bucket + _BUCKET], slot.key, _tag(slot.key) | index, NONE + 0
        )


@kernel
def remove(table: Any, index: int) -> None:
    unlist(table, index)
    slot = table.slots[index]
    slot.key, slot.next_free = 0, table.free
    table.free = index
    table.size -= 1


@kernel
def enqueue(table: Any, queue: Queue, index: int) -> None:
    slot = table.slots[index]
    slot.older, slot.newer = queue.newest, NONE
    if queue.newest == NONE:
        queue.oldest = index
    else:
        table.slots[queue.newest].newer = index
    queue.newest = index
    queue.length += 1


@kernel
def dequeue(table: Any, queue: Queue, index: int) -> None:
    slot = table.slots[index]
    if slot.older == NONE:
        queue.oldest = slot.newer
        prefetch(table.slots, table.slots[slot.newer].newer)
    else:
        table.slots[slot.older].newer = slot.newer
    if slot.newer == NONE:
        queue.newest = slot.older
    else:
        table.slots[slot.newer].older = slot.older
    queue.length -= 1


class CacheSlot(Slot):
    regular: Bool  # seen more than once
    found_again: Bool  # since the hand last came by


class Cache(Table):
    """A table that forgets, to make room. A hand goes round the slots, looking for one to give up."""

    hand: Int32
    regulars: Int32


@rare_kernel
def _forget_one(cache: Any) -> None:
    """Keys seen only once go first, so that a spoofed flood cannot flush out the regulars."""
    while True:
        cache.hand = cache.hand + 1 if cache.hand < len(cache.slots) - 1 else 1
        slot = cache.slots[cache.hand]
        if not slot.regular:
            break
        if cache.regulars > len(cache.slots) * 3 // 4:
            if not slot.found_again:
                break
            slot.found_again = False
    cache.regulars -= slot.regular
    remove(cache, cache.hand + 0)
    expect(cache, cache.slots[(cache.hand + _HAND_LOOKS_AHEAD) % len(cache.slots)].key)
    prefetch(cache.slots, cache.hand + 3 * _HAND_LOOKS_AHEAD)


@kernel
def admit(cache: Any, key: int) -> int:
    """A slot for a key that has none."""
    if is_full(cache):
        _forget_one(cache)
    return insert(cache, key)


@kernel
def keep(cache: Any, index: int) -> None:
    """Its key has come again."""
    slot = cache.slots[index]
    cache.regulars += not slot.regular
    slot.regular = slot.found_again = True


@kernel
def find_or_add(cache: Any, key: int) -> int:
    """Find the slot for a key, or make one."""
    index = find(cache, key)
    if index == NONE:
        return admit(cache, key)
    keep(cache, index)
    return index
