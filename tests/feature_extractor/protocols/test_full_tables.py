"""More messages in pieces, and more unanswered requests, than their tables hold."""

from feature_extractor.protocols.operation import Outcome
from lab.composed import modbus
from lab.composed.wire import ACK, CLIENT, SERVER, Session
from tests.feature_extractor.protocols.logged import MASTER, START, STATION, Logged, connect, new_wire

MOST_IN_PIECES, MOST_UNANSWERED = 2047, 16383  # as docs/sensor.md gives them


def test_only_the_messages_that_find_no_room_are_lost_and_nobody_is_blamed(tmp_path):
    wire, too_many = new_wire(), 100
    split, whole = (modbus.framed(modbus.write_coil(coil)[0], transaction=coil) for coil in (1, 2))
    for number in range(MOST_IN_PIECES + too_many):
        session = Session(wire, START, MASTER, STATION, modbus.PORT, client_port=2000 + number).open()
        for second, piece in enumerate((split[:9], split[9:], whole), start=1):
            session.at = START + second + number / 10_000
            session.segment(CLIENT, ACK, piece)
    logged = Logged.on(wire, tmp_path)
    assert logged.lines.count("control coil 2: unknown") == MOST_IN_PIECES + too_many
    assert logged.lines.count("control coil 1: unknown") == MOST_IN_PIECES
    assert logged.malformed == logged.totals.faults == 0


def test_the_oldest_unanswered_requests_make_room_and_still_get_their_rows(tmp_path):
    session, too_many = connect(modbus.PORT), 500
    count = MOST_UNANSWERED + too_many
    for side in (CLIENT, SERVER):
        frames = [modbus.framed(modbus.read(number)[side], transaction=number) for number in range(count)]
        for first in range(0, count, 100):
            session.say(side, b"".join(frames[first : first + 100]))
    logged = Logged.on(session.wire, tmp_path)
    rows = logged.rows[logged.rows["object"].argsort()]
    assert rows["outcome"].tolist() == [Outcome.UNKNOWN] * too_many + [Outcome.CONFIRMED] * MOST_UNANSWERED
    assert logged.totals.lost_operations == logged.totals.faults == 0
