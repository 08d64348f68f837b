"""The sensor's own time. It follows the packets' timestamps, but never runs backwards."""

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import SECOND, Bool, Int64

_DISORDER = 2 * SECOND  # packets may be this far out of order without the clock having been set
_LONGEST_JUMP = 30 * 86400 * SECOND  # enough to expire everything, and too little to overflow


class Clock:
    now: Int64
    offset: Int64  # `now` less the timestamp
    other_offset: Int64  # before the last step: merged captures alternate between two clocks
    running: Bool


@kernel
def advance(clock: Clock, ts: int) -> None:
    ahead = ts + clock.offset - clock.now
    if not clock.running:
        clock.offset = clock.other_offset = clock.now - ts
        clock.running = True
    elif abs(ahead) > _DISORDER:
        other_ahead = ts + clock.other_offset - clock.now
        if -_DISORDER <= other_ahead < min(abs(ahead), 60 * SECOND):
            clock.offset, clock.other_offset = clock.other_offset, clock.offset
        elif ahead < 0:
            clock.offset, clock.other_offset = clock.now - ts, clock.offset
        elif ahead > _LONGEST_JUMP:
            clock.offset -= ahead - _LONGEST_JUMP
    clock.now = max(clock.now, ts + clock.offset)


@kernel
def epoch(clock: Clock) -> int:
    """The timestamp that `now` stands for, or 0 before there has been one."""
    return clock.now - clock.offset if clock.running else 0
