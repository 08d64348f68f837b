"""The places an EVE line can go. A sink sends one line or raises; queueing and retries are not its job."""

import hashlib
import hmac
import socket
import ssl
import time
from datetime import UTC, datetime
from logging.handlers import RotatingFileHandler, SysLogHandler
from pathlib import Path
from typing import Any, Protocol

from pydantic import AnyUrl

from feature_extractor.errors import InputError
from federation.protocol.incident import Severity
from runtime.feeds.settings import WebhookSettings
from runtime.feeds.shortening import shortened

TIMEOUT_SECONDS = 10
_REFUSAL_SECONDS = 1  # in TLS 1.3, a server refuses a client only after the handshake
SYSLOG_BYTES = 8000  # rsyslog cuts a line at 8,096 bytes by default, and a relay adds to its header
SYSLOG_LEVELS: dict[Severity, int] = {
    "critical": SysLogHandler.LOG_CRIT,
    "high": SysLogHandler.LOG_ERR,
    "medium": SysLogHandler.LOG_WARNING,
    "low": SysLogHandler.LOG_NOTICE,
}


class RefusedError(Exception):
    """The receiver will never take this line. After an OSError, by contrast, another try may work."""


class Sink(Protocol):
    def send(self, line: str, severity: Severity) -> None: ...

    def close(self) -> None: ...


class EveFile:
    """Writes whole lines or none. logging's own `emit` hides a full disk, and repeats lines after one."""

    def __init__(self, path: Path, megabytes: float, files_kept: int) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.open("a").close()  # a bad path fails at the start, not at the first alert
        self._path = path
        self._max_bytes = megabytes * 1e6
        self._rotation = RotatingFileHandler(path, backupCount=files_kept, delay=True)

    def send(self, line: str, severity: Severity) -> None:
        content = f"{line}\n".encode()
        if self._path.exists() and self._path.stat().st_size + len(content) > self._max_bytes:
            self._rotation.doRollover()
        with self._path.open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) < len(content):
                file.truncate(size)
                raise OSError("no space left for a whole line")

    def close(self) -> None:
        self._rotation.close()


class Syslog:
    """RFC 5424 lines, facility local5. SysLogHandler can neither time out nor reconnect over TCP."""

    def __init__(self, url: AnyUrl, ca: Path | None = None, certificate: Path | None = None) -> None:
        self._url = url
        self._tls = _syslog_tls(ca, certificate) if url.scheme == "tls" else None
        self._socket: socket.socket | None = None

    def send(self, line: str, severity: Severity) -> None:
        priority = SysLogHandler.LOG_LOCAL5 << 3 | SYSLOG_LEVELS[severity]
        if self._url.scheme == "unix":  # the local daemon adds time and host, and expects neither
            header = f"<{priority}>meterwatch: "
        else:
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            header = f"<{priority}>1 {now} {socket.gethostname()} meterwatch - - - "
        message = (header + shortened(line, SYSLOG_BYTES - len(header) - 1)).encode()
        # Over TLS, RFC 5425 puts the length before a message, instead of a line break after it.
        framed = b"%d %s" % (len(message), message) if self._tls else message + b"\n"
        if self._socket and _has_hung_up(self._socket):
            self.close()
        try:
            self._socket = self._socket or self._connect()
            self._socket.sendall(framed)
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connect(self) -> socket.socket:
        host, port = (self._url.host or "").strip("[]"), self._url.port or (6514 if self._tls else 514)
        if self._tls:
            plain = socket.create_connection((host, port), TIMEOUT_SECONDS)
            secured = self._tls.wrap_socket(plain, server_hostname=host)
            if _has_hung_up(secured, _REFUSAL_SECONDS):
                secured.close()
                raise OSError("the server hung up after the handshake: check syslog_certificate")
            return secured
        if self._url.scheme == "tcp":
            return socket.create_connection((host, port), TIMEOUT_SECONDS)
        family: int
        peer: Any
        if self._url.scheme == "udp":
            family, *_, peer = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        else:
            family, peer = socket.AF_UNIX, self._url.path
        datagrams = socket.socket(family, socket.SOCK_DGRAM)
        datagrams.settimeout(TIMEOUT_SECONDS)
        datagrams.connect(peer)
        return datagrams


def _syslog_tls(ca: Path | None, certificate: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca)
        if certificate:
            context.load_cert_chain(certificate)
    except OSError as error:
        files = " and ".join(str(path) for path in (ca, certificate) if path)
        raise InputError(f"cannot use {files} as PEM for syslog: {error.strerror}") from None
    return context


def _has_hung_up(connection: socket.socket, wait_seconds: float = 0) -> bool:
    """A line written to a server that has restarted would seem sent, and be lost."""
    if connection.type != socket.SOCK_STREAM:
        return False
    connection.settimeout(wait_seconds)
    try:
        connection.recv(1)  # a syslog server never says anything
    except (BlockingIOError, TimeoutError, ssl.SSLWantReadError):
        connection.settimeout(TIMEOUT_SECONDS)
        return False
    except OSError:
        pass
    return True


class Webhook:
    """One POST a line. The signature covers the time of sending, so a receiver can refuse replays."""

    def __init__(self, settings: WebhookSettings) -> None:
        import urllib3  # here, since most gateways have no webhook

        self._settings = settings
        self._pool = urllib3.PoolManager(retries=False, timeout=TIMEOUT_SECONDS)

    def send(self, line: str, severity: Severity) -> None:
        from urllib3.exceptions import HTTPError

        sent = str(int(time.time()))
        secret = self._settings.secret.get_secret_value().encode()
        headers = {
            "Content-Type": "application/json",
            "Meterwatch-Delivery": hashlib.sha256(line.encode()).hexdigest()[:32],
            "Meterwatch-Timestamp": sent,
            "Meterwatch-Signature": "v1=" + hmac.new(secret, f"{sent}.{line}".encode(), "sha256").hexdigest(),
        }
        try:
            status = self._pool.request("POST", str(self._settings.url), body=line, headers=headers).status
        except HTTPError as error:
            raise OSError(type(error).__name__) from error  # the message may quote a secret URL
        if status >= 500 or status in (408, 429):
            raise OSError(f"HTTP {status}")
        if status >= 300:
            raise RefusedError(f"HTTP {status}")

    def close(self) -> None:
        self._pool.clear()
