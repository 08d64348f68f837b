"""A thread and a bounded queue in front of one sink, so that a slow or dead sink costs only its own lines."""

import logging
import queue
import threading

from prometheus_client import Counter

from federation.feeds.sinks import RefusedError, Sink
from federation.incident import Severity

QUEUE_LINES = 10_000
RETRY_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, 60, 60, 120)
FLUSH_SECONDS = 3

LINES = Counter("meterwatch_feed_lines", "Lines by feed: sent, failed or dropped", ["feed", "outcome"])
log = logging.getLogger(__name__)


class Delivery:
    def __init__(self, name: str, sink: Sink) -> None:
        self._name = name
        self._sink = sink
        self._queue: queue.Queue[tuple[str, Severity] | None] = queue.Queue()
        self._closing = threading.Event()
        self._failing = False
        self._sent, self._failed, self._dropped = (
            LINES.labels(name, outcome) for outcome in ("sent", "failed", "dropped")
        )
        self._thread = threading.Thread(target=self._run, name=f"feed {name}", daemon=True)
        self._thread.start()

    def offer(self, line: str, severity: Severity) -> None:
        if self._queue.qsize() >= QUEUE_LINES:
            self._dropped.inc()
        else:
            self._queue.put((line, severity))

    def close(self) -> None:
        """Gives what is queued one try, and waits a few seconds for that at most."""
        self._closing.set()
        self._queue.put(None)
        self._thread.join(FLUSH_SECONDS)

    def _run(self) -> None:
        while item := self._queue.get():
            (self._sent if self._deliver(*item) else self._failed).inc()
        self._sink.close()

    def _deliver(self, line: str, severity: Severity) -> bool:
        for pause in (*RETRY_SECONDS, 0):
            try:
                self._sink.send(line, severity)
            except (OSError, RefusedError) as error:
                if not self._failing:
                    log.warning("feed %s is failing: %s", self._name, error)
                self._failing = True
                if isinstance(error, RefusedError) or self._closing.wait(pause):
                    break
            else:
                if self._failing:
                    log.info("feed %s works again", self._name)
                self._failing = False
                return True
        return False
