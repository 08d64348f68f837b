"""ANSI C12.22 messages."""

import random
from dataclasses import dataclass

from lab.composed.dlms import Turns, tagged

CLEAR, AUTHENTICATED, ENCRYPTED = range(3)
OK, INSUFFICIENT_CLEARANCE, INAPPROPRIATE = b"\x00", b"\x03", b"\x05"
TABLE = OK + bytes.fromhex("0004 0001e240 dd")
LOGON = b"\x50\x00\x01operator  \x00\x3c"


def read(table: int = 23) -> bytes:
    return b"\x30" + table.to_bytes(2)


def write(table: int, data: bytes = bytes(4)) -> bytes:
    return b"\x40" + table.to_bytes(2) + len(data).to_bytes(2) + data + bytes((-sum(data) & 0xFF,))


def procedure(number: int) -> bytes:
    return write(7, number.to_bytes(2, "little") + bytes(3))


def _title(number: int) -> bytes:
    return tagged(6, bytes.fromhex("607c86f754011600") + bytes((0x80 | number >> 7, number & 0x7F)))


@dataclass
class Link:
    chance: random.Random
    meter: int  # the last arc of its title, from 128 to 16,383
    mode: int = CLEAR
    client: int = 129
    invocation: int = 0

    def exchange(self, *services: bytes) -> Turns:
        return [self._message(turn % 2, service) for turn, service in enumerate(services)]

    def _message(self, is_reply: int, service: bytes) -> bytes:
        titles, self.invocation = (self.client, self.meter), self.invocation + 1
        fields = tagged(0xA2, _title(titles[1 - is_reply]))
        fields += tagged(0xA4, tagged(2, (self.invocation - 1).to_bytes(4))) * is_reply
        fields += tagged(0xA6, _title(titles[is_reply])) + tagged(
            0xA8, tagged(2, self.invocation.to_bytes(4))
        )
        body = tagged(0, service)[1:]
        if self.mode != CLEAR:
            key = tagged(0x80, b"\x00") + tagged(0x81, self.chance.randbytes(4))
            fields += tagged(0xAC, tagged(0xA2, tagged(0xA0, tagged(0xA1, key))))
            body = (
                self.chance.randbytes(len(body)) if self.mode == ENCRYPTED else body
            ) + self.chance.randbytes(4)
        epsem = bytes((0x80 | self.mode << 2,)) + body
        return tagged(0x60, fields + tagged(0xBE, tagged(0x28, tagged(0x81, epsem))))
