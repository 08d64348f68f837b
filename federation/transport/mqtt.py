"""A connection to the MQTT broker that keeps itself up, and hands messages over through a bounded inbox.

The broker's acknowledgement proves nothing and it keeps no session for us: whatever matters is sent
again until the other end has answered it. So a busy end can do without acknowledgements.
"""

import logging
import random
import socket
import ssl
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from federation.protocol.envelope import MAX_BYTES

log = logging.getLogger(__name__)

_KEEPALIVE_SECONDS = 270  # above the usual heartbeat, so that a metered link carries no pings
_UNACKNOWLEDGED_MS = 90_000  # a cellular link dies silently: give it up long before TCP would
_BYTES_PER_ENTRY = 500  # what an empty message costs us in memory
_SMALL_BYTES = 1000  # receipts stay below it


class Link:
    def __init__(
        self,
        name: str,
        address: tuple[str, int],
        tls: ssl.SSLContext | None,
        subscriptions: Sequence[str],
        *,
        inbox_bytes: int,
        outgoing_messages: int,
        is_busy: bool = False,
    ) -> None:
        """A busy link acknowledges nothing, and asks for no acknowledgement of small messages.

        Large ones still have it, as only then does the broker limit the bytes that wait for a slow gateway.
        On a gateway's link acknowledgements stand in for pings.
        """
        self.connected = False
        self.connections = 0  # rises each time we have connected and subscribed
        self.problem = "not connected yet"
        self.is_turned_away = False  # the broker can be reached, but ended our last try before it began
        self.shed = 0  # messages that found the inbox full
        self.unsent = 0  # messages that were too large, or found the outgoing queue full
        self._address = address
        self._subscriptions = [(topic, 0 if is_busy else 1) for topic in subscriptions]
        self._is_busy = is_busy
        self._inbox: deque[tuple[str, bytes]] = deque()
        self._room = inbox_bytes
        self._arrival = threading.Condition()
        self._closed = False

        client = self._client = mqtt.Client(CallbackAPIVersion.VERSION2, client_id=name)
        if tls:
            client.tls_set_context(tls)
        client.connect_timeout = 15
        client.max_inflight_messages_set(min(outgoing_messages, 200))
        client.max_queued_messages_set(outgoing_messages)
        client.reconnect_delay_set(1, random.randint(30, 90))  # so that a fleet does not return in step
        client.on_socket_open = self._on_socket_open
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        client.connect_async(*address, keepalive=_KEEPALIVE_SECONDS)
        # Only under its own thread does paho leave all writing to that thread, as a TLS socket needs.
        client.loop_start()

    def send(self, topic: str, payload: bytes) -> bool:
        """False if the message was not even handed to the network."""
        if len(payload) > MAX_BYTES:
            log.error("a message of %d bytes is above the limit of %d", len(payload), MAX_BYTES)
            self.unsent += 1
            return False
        if not self.connected:
            return False
        qos = 0 if self._is_busy and len(payload) < _SMALL_BYTES else 1
        result = self._client.publish(topic, payload, qos).rc
        self.unsent += result == mqtt.MQTT_ERR_QUEUE_SIZE
        return result == mqtt.MQTT_ERR_SUCCESS

    def receive(self, seconds: float, enough_bytes: int = 32_000) -> list[tuple[str, bytes]]:
        """Topics and payloads, as soon as there are any. It stops at the one that makes enough."""
        if not self._closed and self._client.loop_start() == mqtt.MQTT_ERR_SUCCESS:
            log.error("the MQTT client had stopped, and was started again")
        with self._arrival:
            self._arrival.wait_for(lambda: self._inbox, seconds)
            messages, taken = [], 0
            while self._inbox and taken < enough_bytes:
                messages.append(self._inbox.popleft())
                taken += len(messages[-1][1]) + _BYTES_PER_ENTRY
            self._room += taken
        return messages

    def close(self) -> None:
        self._closed, self.connected = True, False
        self._client.disconnect()

    def _on_socket_open(self, _client: Any, _data: Any, connection: Any) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_MS)

    def _on_connect(
        self, client: mqtt.Client, _data: Any, _flags: Any, reason: ReasonCode, _props: Any
    ) -> None:
        if self._closed:  # closed while the handshake was under way
            client.disconnect()
        elif reason.is_failure:
            self._lost(str(reason))
        else:
            client.subscribe(self._subscriptions)

    def _on_subscribe(
        self, _client: Any, _data: Any, _id: int, reasons: list[ReasonCode], _props: Any
    ) -> None:
        if any(reason.is_failure for reason in reasons):
            self._lost("it refused our subscription")
            return
        log.info("connected to the broker at %s:%d", *self._address)
        self.connected, self.is_turned_away, self.problem = True, False, ""
        self.connections += 1

    def _on_connect_fail(self, *_: Any) -> None:
        error = sys.exception()
        is_our_doubt = isinstance(error, ssl.SSLCertVerificationError)
        self.is_turned_away = isinstance(error, ssl.SSLError) and not is_our_doubt
        self._lost(str(error))

    def _on_disconnect(self, *_: Any) -> None:
        self.is_turned_away = not self.connected  # in TLS 1.3, a refusal comes after the handshake
        self._lost("the connection was closed")

    def _lost(self, why: str) -> None:
        problem = "no connection to the broker at {}:{}: {}".format(*self._address, why)
        if problem != self.problem and not self._closed:
            log.warning("%s", problem)
        self.connected, self.problem = False, problem

    def _on_message(self, _client: Any, _data: Any, message: mqtt.MQTTMessage) -> None:
        size = len(message.payload) + _BYTES_PER_ENTRY
        with self._arrival:
            if size > self._room:
                self.shed += 1
                return
            self._room -= size
            self._inbox.append((message.topic, bytes(message.payload)))
            self._arrival.notify()
