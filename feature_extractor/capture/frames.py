"""The batch of raw frames that every source fills and the sensor empties."""

from collections.abc import Iterator
from typing import Annotated, Any, Protocol

from numpy.typing import NDArray

from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bool, Bytes, Int32, Int64

MAX_FRAME = 1 << 20
BATCH_BYTES = 4 * MAX_FRAME
BATCH_FRAMES = 4096
NO_TIME = -1


class Frame:
    ts: Int64  # epoch nanoseconds, or NO_TIME
    start: Int32  # in the batch's data
    size: Int32  # as captured
    wire_size: Int32
    link_type: Int32


class FrameBatch:
    count: Int64
    taken: Int64  # frames that the sensor has finished with
    is_live: Bool
    idle_until: Int64  # live capture: no frame older than this is still to come
    ends_capture: Bool  # what follows, if anything, is another capture
    frames: Annotated[list[Frame], BATCH_FRAMES]
    data: Annotated[Bytes, BATCH_BYTES]


class Source(Protocol):
    batch: NDArray[Any]

    def fill(self) -> Iterator[None]:
        """Yield each time `batch` has been filled anew."""


@kernel
def add_frame(batch: FrameBatch, ts: int, start: int, size: int, wire_size: int, link_type: int) -> None:
    frame = batch.frames[batch.count]
    frame.ts, frame.start, frame.size, frame.link_type = ts, start, size, link_type
    frame.wire_size = max(size, min(wire_size, MAX_FRAME))
    batch.count += 1
