import json
import struct
import zlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.light_gateway import scan
from federation.protocol.envelope import MAX_BODY_BYTES, MAX_BYTES, Refused, seal, unseal
from federation.protocol.messages import UPWARD, Incidents, Renew, Update

KEY = Ed25519PrivateKey.from_private_bytes(bytes(32))
UPDATE = Update(id="1", round="r", attachment=b"weights")
SEALED = seal(UPDATE, "topic", KEY)


def opened(payload, topic="topic"):
    return unseal(payload, topic, KEY.public_key(), UPWARD)


def signed(body):
    """Written out from the documented format, so that a change to it is noticed."""
    signature = KEY.sign(b"meterwatch message 1\ntopic\n%d\n" % len(body) + body)
    return struct.pack("!B64sI", 1, signature, len(body)) + body


def test_a_message_arrives_as_it_was_sent():
    incidents = Incidents(incidents=[scan(1)])
    assert (opened(SEALED), opened(seal(incidents, "topic", KEY))) == (UPDATE, incidents)


def test_openssl_which_earlier_releases_use_signs_alike():
    assert seal(Renew(), "topic", KEY) == signed(zlib.compress(b'{"kind":"renew"}'))


def test_any_changed_or_missing_byte_is_refused():
    for place in range(len(SEALED)):
        for damaged in (SEALED[:place], SEALED[:place] + bytes([SEALED[place] ^ 1]) + SEALED[place + 1 :]):
            with pytest.raises(Refused):
                opened(damaged)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: seal(UPDATE, "another topic", KEY), "bad signature"),
        (lambda: seal(UPDATE, "topic", Ed25519PrivateKey.generate()), "bad signature"),
        (lambda: seal(Renew(), "topic", KEY), "malformed"),
        (lambda: b"\x02" + SEALED[1:], "unknown version"),
        (lambda: SEALED + bytes(MAX_BYTES), "too large"),
        (lambda: signed(zlib.compress(b" " * 10 * MAX_BODY_BYTES)), "too large"),
        (lambda: signed(zlib.compress(b"[" * 100_000)), "malformed"),
    ],
)
def test_refusals(make, reason):
    with pytest.raises(Refused, match=reason):
        opened(make())


@given(st.binary(max_size=200), st.booleans())
def test_well_signed_nonsense_is_refused(body, deflate):
    with pytest.raises(Refused):
        opened(signed(zlib.compress(body) if deflate else body))


@pytest.mark.parametrize(
    "body",
    [
        b'{"kind":"heartbeat","sequence":1,"health":{"packets":5},"terms":"t","model_version":0,'
        b'"model_digest":"d","release_serial":0,"can_train":true}',
        b'{"kind":"update","id":"1","round":"r"}',
        b'{"kind":"decline","id":"1","round":"r","reason":"busy"}',
        b'{"kind":"report","id":"1","round":"r","records":5}',
    ],
)
def test_what_the_first_release_says_is_still_understood(body):
    said = json.loads(body)
    assert opened(signed(zlib.compress(body))).model_dump(exclude_unset=True) == said


def test_what_a_newer_release_adds_is_ignored_and_costs_no_other_incident():
    batch = Incidents(incidents=[scan(1), scan(2)])
    newer = batch.model_dump(mode="json") | {"new_field": 1}
    newer["incidents"][0]["category"] = "not invented yet"
    newer["incidents"][1]["new_field"] = 1
    assert opened(signed(zlib.compress(json.dumps(newer).encode()))).incidents == batch.incidents[1:]
