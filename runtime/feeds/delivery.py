"""A thread and a bounded queue in front of one sink, so that a slow or dead sink costs only its own lines."""

import logging
import queue
import threading
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from federation.protocol.incident import Severity
from runtime.feeds.sinks import RefusedError, Sink

if TYPE_CHECKING:
    from prometheus_client import Counter

QUEUE_LINES = 10_000
_ROOM: dict[Severity, float] = {"critical": 1, "high": 0.9, "medium": 0.8, "low": 0.7}  # of the queue
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 120)
FLUSH_SECONDS = 3

log = logging.getLogger(__name__)


@cache
def _line_counts() -> "Counter":
    from prometheus_client import Counter  # here, since most gateways have no feed

    return Counter("meterwatch_feed_lines", "Lines by feed: sent, failed or dropped", ["feed", "outcome"])


class _Item(NamedTuple):
    line: str
    severity: Severity
    put_back_at: int | None = None  # how many lines had been sent by then


class Delivery:
    def __init__(self, name: str, sink: Sink) -> None:
        self.name = name
        self._sink = sink
        self._queue: queue.Queue[_Item | None] = queue.Queue()
        self._closing = threading.Event()
        self._failing = False
        self._lines_sent = 0
        self._sent, self._failed, self._dropped = (
            _line_counts().labels(name, outcome) for outcome in ("sent", "failed", "dropped")
        )
        self._thread = threading.Thread(target=self._run, name=f"feed {name}", daemon=True)
        self._thread.start()

    @property
    def is_idle(self) -> bool:
        """Whether every line has been sent or given up."""
        return not self._queue.unfinished_tasks

    def offer(self, line: str, severity: Severity) -> None:
        if self._queue.qsize() >= QUEUE_LINES * _ROOM[severity]:
            self._dropped.inc()
        else:
            self._queue.put(_Item(line, severity))

    def close(self) -> None:
        """Gives what is queued one try, and waits a few seconds for that at most."""
        self._closing.set()
        self._queue.put(None)
        self._thread.join(FLUSH_SECONDS)

    def _run(self) -> None:
        while item := self._queue.get():
            try:
                self._send_patiently(item)
            except RefusedError:
                self._failed.inc()
            except OSError:
                self._put_back(item)
            else:
                self._lines_sent += 1
                self._sent.inc()
            self._queue.task_done()
        self._sink.close()

    def _put_back(self, item: _Item) -> None:
        """An outage loses no line, however long it lasts. One that fails while others pass is given up."""
        if self._closing.is_set() or item.put_back_at not in (None, self._lines_sent):
            self._failed.inc()
        else:
            self._queue.put(item._replace(put_back_at=self._lines_sent))

    def _send_patiently(self, item: _Item) -> None:
        for pause in RETRY_SECONDS:
            try:
                return self._send(item)
            except OSError:
                if self._closing.wait(pause):
                    raise
        return self._send(item)

    def _send(self, item: _Item) -> None:
        try:
            self._sink.send(item.line, item.severity)
        except (OSError, RefusedError) as error:
            if not self._failing:
                log.warning("feed %s is failing: %s", self.name, error)
            self._failing = True
            raise
        if self._failing:
            log.info("feed %s works again", self.name)
        self._failing = False
