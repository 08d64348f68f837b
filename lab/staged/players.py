"""Programs for the parts that no packaged tool plays. They use ordinary sockets, on their own addresses."""

import asyncio
import os
import socket
import struct
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address

from lab.composed import dlms

Reader = asyncio.StreamReader
Writer = asyncio.StreamWriter
Talk = Callable[[Reader, Writer], Awaitable[None]]

_PATIENCE = 4
_ANSWERS = {0x60: dlms.association_response(True), 0xC0: dlms.READING, 0xC3: dlms.DONE}
_MODBUS_READ = bytes.fromhex("0001 0000 0006 01 03 0000 0008")


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def _frame(reader: Reader) -> bytes:
    header = await reader.readexactly(8)
    return header + await reader.readexactly(int.from_bytes(header[6:]))


async def _meter(reader: Reader, writer: Writer) -> None:
    with suppress(OSError, EOFError, LookupError):
        while frame := await _frame(reader):
            writer.write(dlms.wrapped(_ANSWERS[frame[8]], frame[5], frame[3]))
    writer.close()


async def _controller(reader: Reader, writer: Writer) -> None:
    with suppress(OSError):
        while await reader.read(64):
            writer.write(bytes.fromhex("0001 0000 0013 01 03 10") + os.urandom(16))
    writer.close()


async def devices(address: str, dlms_port: str, modbus_port: str, ntp_port: str) -> None:
    """Meters and controllers on every address, and a time server."""
    for handler, port in ((_meter, dlms_port), (_controller, modbus_port)):
        await asyncio.start_server(handler, port=int(port), family=_family(address), backlog=1000)
    loop, clock = asyncio.get_running_loop(), socket.socket(_family(address), socket.SOCK_DGRAM)
    clock.bind((address, int(ntp_port)))
    clock.setblocking(False)
    while True:
        clock.sendto(b"\x24" + bytes(47), (await loop.sock_recvfrom(clock, 1500))[1])


def _gurux_requests(firmware_blocks: int) -> list[bytes]:
    from gurux_dlms import GXDLMSClient, objects
    from gurux_dlms.enums import Authentication, InterfaceType

    client = GXDLMSClient(True, 1, 1, Authentication.LOW, "12345678", InterfaceType.WRAPPER)
    frames = [*client.aarqRequest()]
    client.parseAareResponse(_ANSWERS[0x60])
    frames += client.read(objects.GXDLMSRegister(dlms.ENERGY[1]), 2) + client.read(objects.GXDLMSClock(), 2)
    image = objects.GXDLMSImageTransfer()
    image.imageBlockSize = 512
    if firmware_blocks:
        frames += [block[0] for block in image.imageBlockTransfer(client, bytes(512 * firmware_blocks), None)]
    return list(map(bytes, frames))


def _talk(protocol: str, argument: str) -> Talk:
    if protocol == "dlms":
        requests = _gurux_requests(int(argument))
    elif protocol == "mqtt":
        login = b"".join(
            struct.pack("!H", len(text)) + text for text in (b"", *argument.encode().split(b":"))
        )
        requests = [
            dlms.tagged(0x10, b"\x00\x04MQTT\x04\xc2\x00\x3c" + login),
            b"\x32\x09\x00\x01t\x00\x01data",
        ]
    else:
        requests = [_MODBUS_READ if protocol == "modbus" else b"GET / HTTP/1.1\r\nHost: lab\r\n\r\n"]

    async def talk(reader: Reader, writer: Writer) -> None:
        for request in requests:
            writer.write(request)
            if not await reader.read(65536):
                return

    return talk


async def _call(source: str, target: str, port: int, talk: Talk) -> None:
    with suppress(OSError):
        async with asyncio.timeout(_PATIENCE):
            reader, writer = await asyncio.open_connection(target, port, local_addr=(source, 0))
            await talk(reader, writer)
            writer.close()


def _nth(addresses: str, number: int) -> str:
    first, count = addresses.split("+")
    return str(ip_address(first) + number % int(count))


async def calls(
    sources: str, targets: str, port: str, total: str, rate: str, protocol: str, extra: str
) -> None:
    """Sources and targets are written FIRST+COUNT, and taken in turn."""
    talk, start = _talk(protocol, extra), time.monotonic()
    async with asyncio.TaskGroup() as tasks:
        for number in range(int(total)):
            await asyncio.sleep(start + number / float(rate) - time.monotonic())
            tasks.create_task(_call(_nth(sources, number), _nth(targets, number), int(port), talk))


async def packets(
    sources: str, target: str, port: str, total: str, rate: str, protocol: str, size: str
) -> None:
    """Datagrams, pings or SYNs, without waiting for answers. `udp-stream` keeps to one socket a source."""
    family, start, payload = _family(target), time.monotonic(), os.urandom(int(size))
    kind, number = socket.SOCK_STREAM if protocol == "syn" else socket.SOCK_DGRAM, 0
    if protocol == "ping":
        number, payload = (1, b"\x08") if family == socket.AF_INET else (58, b"\x80")
        payload += bytes(7 + int(size))
    for sent in range(int(total)):
        await asyncio.sleep(start + sent / float(rate) - time.monotonic())
        with socket.socket(family, kind, number) as sender, suppress(OSError):
            sender.setblocking(False)
            sender.bind((_nth(sources, sent), 40000 * (protocol == "udp-stream")))
            sender.connect((target, int(port)))
            sender.send(payload)


async def typist(target: str, port: str, pause: str, *lines: str) -> None:
    """Types lines at a telnet server or a bare shell, turning down every telnet option."""
    reader, writer = await asyncio.open_connection(target, int(port))
    for line in (*lines, ""):
        with suppress(TimeoutError):
            while data := await asyncio.wait_for(reader.read(4096), _PATIENCE + 1):
                for command in data.split(b"\xff")[1:]:
                    if command[:1] in (b"\xfb", b"\xfd"):
                        writer.write(b"\xff" + (b"\xfe" if command[0] == 0xFB else b"\xfc") + command[1:2])
                if data.endswith((b": ", b"$ ", b"# ")):
                    break
        await asyncio.sleep(float(pause))
        writer.write(line.encode() + b"\n")
    writer.close()


if __name__ == "__main__":
    players = {player.__name__: player for player in (devices, calls, packets, typist)}
    asyncio.run(players[sys.argv[1]](*sys.argv[2:]))
