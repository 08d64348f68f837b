"""Puts a message on the wire: signed, versioned, size-capped, and bound to its topic.

    version (1 byte) | Ed25519 signature (64) | body length (4) | body (deflated JSON) | attachment

The topic names the sender or the recipient, and the signature covers it, so a message is worthless
anywhere else. Nothing is inflated or parsed before the signature has been checked.
libsodium signs and checks, in two thirds of the time that OpenSSL takes.
"""

import struct
import zlib
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from nacl.bindings import crypto_sign, crypto_sign_BYTES, crypto_sign_open
from nacl.exceptions import BadSignatureError
from pydantic import TypeAdapter, ValidationError

from federation.protocol.messages import Message

VERSION = 1
MAX_BYTES = 16 * 2**20
MAX_BODY_BYTES = 2 * 2**20  # once inflated
_HEADER = struct.Struct("!B64sI")

M = TypeVar("M", bound=Message)


class Refused(Exception):
    """A message that must not be acted on. The text is one of a few fixed reasons."""


class BadSignature(Refused):
    pass


def seal(message: Message, topic: str, key: Ed25519PrivateKey) -> bytes:
    body = zlib.compress(message.model_dump_json().encode())
    content = body + message.attachment
    key_pair = key.private_bytes_raw() + key.public_key().public_bytes_raw()
    signature = crypto_sign(_signed(topic, len(body), content), key_pair)[:crypto_sign_BYTES]
    return _HEADER.pack(VERSION, signature, len(body)) + content


def unseal(payload: bytes, topic: str, key: Ed25519PublicKey, expected: TypeAdapter[M]) -> M:
    if len(payload) > MAX_BYTES:
        raise Refused("too large")
    if len(payload) < _HEADER.size:
        raise Refused("malformed")
    version, signature, length = _HEADER.unpack_from(payload)
    if version != VERSION:
        raise Refused("unknown version")
    content = payload[_HEADER.size :]
    try:
        crypto_sign_open(signature + _signed(topic, length, content), key.public_bytes_raw())
    except BadSignatureError:
        raise BadSignature("bad signature") from None
    inflater = zlib.decompressobj()
    try:
        body = inflater.decompress(content[:length], MAX_BODY_BYTES)
        if inflater.unconsumed_tail:
            raise Refused("too large")
        message = expected.validate_json(body, extra="ignore")  # a newer release may say more
    except (zlib.error, ValidationError):
        raise Refused("malformed") from None
    if message.attachment == content[length:]:  # both are empty
        return message
    return message.model_copy(update={"attachment": content[length:]})


def _signed(topic: str, body_length: int, content: bytes) -> bytes:
    return f"meterwatch message {VERSION}\n{topic}\n{body_length}\n".encode() + content
