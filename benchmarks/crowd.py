"""Many light gateways in one thread, each with its own certificate and connection to the broker.

Real gateways bring their own processors, but these share ours. So they write and read MQTT 3.1.1's few
packets themselves, as paho would cost more than the coordinator does, and while they send a backlog they
leave the signatures of its receipts for `check_messages`.
"""

import selectors
import socket
import struct
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator

from edge_agent.fleet.identity import Identity
from federation.protocol import topics
from federation.protocol.envelope import seal, unseal
from federation.protocol.messages import DOWNWARD, Deliveries, Downward, Message, Receipt

_CONNECT, _PUBLISH, _PUBACK, _SUBSCRIBE, _SUBACK = 0x10, 0x30, 0x40, 0x82, 0x90
_AT_LEAST_ONCE = 0x02  # among the flags of a PUBLISH
_ENVELOPE_HEADER_BYTES = 69
_U16 = struct.Struct("!H")


def _packet(first_byte: int, content: bytes) -> bytes:
    header, length = [first_byte], len(content)
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length]) + content


def _text(text: str) -> bytes:
    return _U16.pack(len(text)) + text.encode("ascii")


def _take_packets(stream: bytearray) -> Iterator[tuple[int, bytes]]:
    """Removes the whole packets from the start of `stream`. Yields the first byte and the content of each."""
    while True:
        length = 0
        for place, byte in enumerate(stream[1:5]):
            length |= (byte & 127) << 7 * place
            if byte < 128:
                break
        else:
            return
        start = place + 2
        if len(stream) < start + length:
            return
        yield stream[0], bytes(stream[start : start + length])
        del stream[: start + length]


class LightGateway:
    def __init__(self, identity: Identity) -> None:
        membership = identity.membership
        self.name, self.terms = membership.name, membership.terms
        self.backlog: deque[tuple[str, bytes]] = deque()  # ids and payloads; each waits for the last receipt
        self.heard: dict[type, Downward] = {}  # the latest of each kind
        self.receipted: set[str] = set()
        self.delivered = 0
        self.subscribed = False
        self._identity = identity
        self._unchecked: deque[tuple[str, bytes]] = deque()
        self._stream = bytearray()
        self._sent = 0
        plain = socket.create_connection((membership.broker_host, membership.broker_port))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        tls = identity.broker_tls()
        self.socket = tls.wrap_socket(plain, server_hostname=membership.broker_host) if tls else plain
        version, clean_session, keepalive = b"\x04", b"\x02", _U16.pack(3600)
        hello = _text("MQTT") + version + clean_session + keepalive + _text(self.name)
        wanted = b"".join(_text(topic) + b"\x01" for topic in (topics.FLEET, topics.down(self.name)))
        self.socket.sendall(_packet(_CONNECT, hello) + _packet(_SUBSCRIBE, _U16.pack(1) + wanted))

    def check_messages(self) -> None:
        while self._unchecked:
            topic, payload = self._unchecked.popleft()
            message = unseal(payload, topic, self._identity.coordinator_key, DOWNWARD)
            self.heard[type(message)] = message
            if isinstance(message, Deliveries):
                self.delivered = message.items[-1].sequence
            if isinstance(message, Receipt) and message.retry_seconds is None:
                self.receipted.add(message.id)

    def sealed(self, message: Message) -> bytes:
        return seal(message, topics.up(self.name), self._identity.key)

    def send(self, payload: bytes) -> None:
        self._sent = self._sent % 0xFFFF + 1
        content = _text(topics.up(self.name)) + _U16.pack(self._sent) + payload
        self.socket.sendall(_packet(_PUBLISH | _AT_LEAST_ONCE, content))

    def send_backlog(self) -> None:
        if self.backlog:
            self.send(self.backlog[0][1])

    def read(self) -> None:
        """Call it when the socket is readable."""
        if not (received := self.socket.recv(2**14)):  # the most in a TLS record
            raise ConnectionError(f"the broker has closed the connection of {self.name}")
        self._stream += received
        for first_byte, content in _take_packets(self._stream):
            if first_byte == _SUBACK:
                self.subscribed = True
            elif first_byte & 0xF0 == _PUBLISH:
                self._take_message(first_byte, content)

    def _take_message(self, flags: int, content: bytes) -> None:
        end_of_topic = 2 + _U16.unpack_from(content)[0]
        topic, payload = content[2:end_of_topic].decode(), content[end_of_topic:]
        if flags & _AT_LEAST_ONCE:
            self.socket.sendall(_packet(_PUBACK, payload[:2]))
            payload = payload[2:]
        self._unchecked.append((topic, payload))
        if not self.backlog:
            self.check_messages()
        elif self.backlog[0][0].encode() in zlib.decompressobj().decompress(payload[_ENVELOPE_HEADER_BYTES:]):
            self.backlog.popleft()
            self.send_backlog()


class Crowd:
    def __init__(self, identities: list[Identity]) -> None:
        self.gateways = [LightGateway(identity) for identity in identities]
        self._selector = selectors.DefaultSelector()
        for gateway in self.gateways:
            self._selector.register(gateway.socket, selectors.EVENT_READ, gateway)
        self.run_until(lambda: all(gateway.subscribed for gateway in self.gateways), "subscriptions")

    def run_until(self, condition: Callable[[], object], what: str, seconds: float = 600) -> None:
        deadline, next_check = time.monotonic() + seconds, 0.0
        while time.monotonic() < deadline:
            for key, _ in self._selector.select(0.02):
                key.data.read()
            if time.monotonic() >= next_check:
                if condition():
                    return
                next_check = time.monotonic() + 0.02
        raise TimeoutError(f"gave up waiting for {what}")

    def all_heard(self, kind: type) -> bool:
        return all(kind in gateway.heard for gateway in self.gateways)

    def close(self) -> None:
        for gateway in self.gateways:
            gateway.socket.close()
        self._selector.close()
