"""Metering conversations on the wire."""

from collections import defaultdict
from collections.abc import Callable

from lab.composed import dlms
from lab.composed.site import Site
from lab.composed.wire import Exchange, Host, Session, Wire


def converse(
    wire: Wire, at: float, client: Host, meter: Host, port: int, turns: dlms.Turns, tcp: bool = True
) -> None:
    exchange = (
        Session(wire, at, client, meter, port).open() if tcp else Exchange(wire, at, client, meter, port)
    )
    exchange.talk(*turns)
    if isinstance(exchange, Session):
        exchange.close("fin")


def metering_visits(site: Site) -> Callable[[Host], dlms.Turns]:
    """What this site's head-end says to a meter at each visit. A few meters have the wrong password."""
    mechanism = site.random.choice((dlms.NO_AUTHENTICATION, dlms.PASSWORD, dlms.GMAC))
    ciphered, associates, reads = site.chance(0.6), site.chance(0.7), site.count(1, 8)
    links: dict[Host, dlms.Link] = defaultdict(lambda: dlms.Link(site.random, mechanism, ciphered))
    work = [dlms.get(), dlms.READING] * reads
    work += [dlms.write(dlms.CLOCK, bytes(12)), dlms.WRITTEN] * site.chance(0.3)
    work += [dlms.action(dlms.ENERGY, 1), dlms.DONE] * site.chance(0.2)
    locked_out = site.random.choice((0, 0, 0.01))

    def visit(meter: Host) -> dlms.Turns:
        if site.chance(locked_out):
            return links[meter].associate(accepted=False)
        return links[meter].session(*work) if associates else links[meter].exchange(*work)

    return visit
