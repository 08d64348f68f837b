"""Quiet intrusions on a grid site, written by a model that had not seen the detector.

They follow public incident reports and ATT&CK for ICS, as recalled. Each begins at `at`, is over within
eight hours, and returns the host that an operator should be told about.
"""

from collections.abc import Iterator
from functools import partial

from lab.composed import dlms, dnp3, modbus, mqtt
from lab.composed.grid_site import CONTROL_PORTS, DLMS_PORT, HOUR, HTTPS_PORT, SSH_PORT, GridSite, Station
from lab.composed.quiet_intrusions import Intrusion
from lab.composed.wire import CLIENT, SERVER, Host, Session

TELNET_PORT, DNS_PORT, HTTP_PORT, SMB_PORT, RDP_PORT = 23, 53, 80, 445, 3389
DATABASE_PORT, SHELL_PORT, OTHER_HTTPS_PORT = 5432, 4444, 8443
LOAD_PROFILE = 7, "1.0.99.1.0.255"
IMAGE_INITIATE, IMAGE_BLOCK, IMAGE_VERIFY, IMAGE_ACTIVATE = 1, 2, 3, 4
DISCONNECT = 1


def _moments(site: GridSite, at: float, count: int, shortest: float, longest: float) -> Iterator[float]:
    """`count` uneven moments from `at`, over a span of between `shortest` and `longest`."""
    step = site.spread(shortest, longest) / count
    for number in range(count):
        yield at + step * (number + site.random.uniform(0, 0.5) * bool(number))


def _paced(
    site: GridSite, at: float, hosts: list[Host], shortest: float, longest: float
) -> Iterator[tuple[float, Host]]:
    return zip(_moments(site, at, len(hosts), shortest, longest), hosts, strict=True)


def _some(site: GridSite, hosts: list[Host], fewest: int, most: int) -> list[Host]:
    return site.random.sample(hosts, min(len(hosts), site.count(fewest, most)))


def _plugged_in(site: GridSite, at: float) -> Host:
    host = site.host()
    site.claim(at, host)
    return host


def _office_host(site: GridSite) -> Host:
    return site.random.choice([site.admin, site.server, *site.workstations])


def _head_end_visit(site: GridSite, at: float, meter: Host, *apdus: bytes) -> None:
    site.visit(at, site.head_end, meter, *apdus, called_in=site.meters_call_in)


def _image_transfer(site: GridSite, blocks: int) -> list[bytes]:
    requests = [dlms.action(dlms.IMAGE, IMAGE_INITIATE, bytes(12))]
    requests += [dlms.action(dlms.IMAGE, IMAGE_BLOCK, site.random.randbytes(200)) for _ in range(blocks)]
    requests += [dlms.action(dlms.IMAGE, IMAGE_VERIFY), dlms.action(dlms.IMAGE, IMAGE_ACTIVATE)]
    return [apdu for request in requests for apdu in (request, dlms.DONE)]


def _trip(station: Station, points: range) -> dlms.Turns:
    return station.poll() + [turn for point in points for turn in station.switch(point)]


def _set_point(station: Station, point: int, value: int) -> dlms.Turns:
    if station.protocol == "modbus":
        return station.modbus.exchange(modbus.write_registers(point, value))
    if station.protocol == "iec104":
        return station.iec104.set_point(point, value)
    analog_output = bytes((41, 2, 0x17, 1, point)) + value.to_bytes(2, "little") + b"\x00"
    return station.dnp3.ask(dnp3.DIRECT_OPERATE, analog_output, analog_output)


# Misuse of the control protocol


def rogue_master_trips_breakers(site: GridSite, at: float) -> Host:
    """A new host reads outstations and then operates their points, as Industroyer did."""
    rogue = _plugged_in(site, at)
    for when, outstation in _paced(site, at + 30, _some(site, site.outstations, 1, 5), 120, HOUR):
        site.command(when, rogue, outstation, partial(_trip, points=range(1, 1 + site.count(1, 8))))
    return rogue


def hijacked_master_opens_every_feeder(site: GridSite, at: float) -> Host:
    """The real master opens breaker after breaker at every outstation, as in Ukraine in 2015."""
    feeders = site.count(4, 10)
    for number, when in enumerate(_moments(site, at, feeders * len(site.outstations), 900, 2 * HOUR)):
        place, point = divmod(number, feeders)
        site.command(when, site.master, site.outstations[place], partial(Station.switch, point=point + 1))
    return site.master


def master_restarts_outstations(site: GridSite, at: float) -> Host:
    """The master tells outstations to restart, which it never does otherwise (T0816)."""
    targets = _some(site, site.outstations, 1, 4) * site.count(1, 4)
    for when, outstation in _paced(site, at, targets, 900, 5 * HOUR):
        site.command(when, site.master, outstation, Station.restart)
    return site.master


def master_moves_set_points(site: GridSite, at: float) -> Host:
    """The master walks a set point away from its safe value, a step at a time (T0836)."""
    outstation, point = site.random.choice(site.outstations), site.count(1, 40)
    for step, when in enumerate(_moments(site, at, site.count(3, 15), 1200, 6 * HOUR)):
        site.command(when, site.master, outstation, partial(_set_point, point=point, value=230 + 4 * step))
    return site.master


def office_host_maps_points(site: GridSite, at: float) -> Host:
    """A host with no part in control reads what each outstation holds, much as Havex did (T0861)."""
    spy, pages = _office_host(site), site.count(2, 10)
    for when, outstation in _paced(site, at, _some(site, site.outstations, 2, 8), 600, 5 * HOUR):
        station = Station(site.control_protocol)
        turns = station.start() + [turn for page in range(pages) for turn in station.poll(100 * page, 100)]
        site.talk(when, spy, outstation, station.port, *turns, pause=4)
    return spy


# Misuse of the metering protocol


def head_end_disconnects_customers(site: GridSite, at: float) -> Host:
    """The head end cuts off many customers, minutes apart."""
    for when, meter in _paced(site, at, _some(site, site.meters, 6, 40), HOUR, 6 * HOUR):
        _head_end_visit(site, when, meter, dlms.action(dlms.BREAKER, DISCONNECT), dlms.DONE)
    return site.head_end


def head_end_pushes_firmware(site: GridSite, at: float) -> Host:
    """The head end loads and activates an image on a few meters (T0857)."""
    image = _image_transfer(site, site.count(40, 300))
    for when, meter in _paced(site, at, _some(site, site.meters, 1, 5), 1800, 5 * HOUR):
        _head_end_visit(site, when, meter, *image)
    return site.head_end


def laptop_rewrites_tariffs(site: GridSite, at: float) -> Host:
    """A new host with stolen keys changes meters' tariffs and limits, as insiders have for a fee."""
    laptop = _plugged_in(site, at)
    for when, meter in _paced(site, at + 60, _some(site, site.meters, 1, 5), 600, 4 * HOUR):
        tariff = dlms.write(dlms.CALENDAR, bytes(site.count(20, 100))), dlms.WRITTEN
        limit = dlms.write(dlms.LIMITER), dlms.WRITTEN
        site.visit(when, laptop, meter, dlms.get(dlms.CALENDAR), dlms.READING, *tariff, *limit)
    return laptop


def meter_passwords_sprayed(site: GridSite, at: float) -> Host:
    """One or two default secrets are tried on each of several meters, over hours (T0812)."""
    guesser = site.concentrator if site.chance(0.5) else _plugged_in(site, at)
    targets = _some(site, site.meters, 5, 20) * site.count(1, 2)
    for when, meter in _paced(site, at + 10, targets, 2 * HOUR, 7 * HOUR):
        link = dlms.Link(site.random, *site.dlms_security)
        site.talk(when, guesser, meter, DLMS_PORT, *link.associate(accepted=False))
    return guesser


# Lateral movement


def slow_service_survey(site: GridSite, at: float) -> Host:
    """A known host tries a port every few minutes, in search of ways in (T0846)."""
    scout = _office_host(site)
    ports = site.random.sample((SSH_PORT, TELNET_PORT, HTTP_PORT, SMB_PORT, *CONTROL_PORTS.values()), 3)
    hosts = _some(site, [site.master, site.head_end, *site.outstations, *site.meters], 4, 14)
    for number, (when, host) in enumerate(_paced(site, at, hosts * len(ports), 2 * HOUR, 7 * HOUR)):
        session = Session(site, when, scout, host, ports[number // len(hosts)])
        if host in site.outstations and session.ports[SERVER] == CONTROL_PORTS[site.control_protocol]:
            session.open().close("reset")
        elif site.chance(0.7):
            session.refuse()
        else:
            session.knock(2)
    return scout


def concentrator_as_stepping_stone(site: GridSite, at: float) -> Host:
    """The concentrator logs in to control hosts with credentials found on it (T0859, T0886)."""
    targets = _some(site, [site.master, site.head_end, *site.outstations], 1, 4)
    for when, host in _paced(site, at, targets, 900, 5 * HOUR):
        site.log_in(when, site.concentrator, host, site.count(5, 60))
    return site.concentrator


def remote_desktop_from_outside(site: GridSite, at: float) -> Host:
    """An outsider works on the master's screen, as was reported at Oldsmar (T0822)."""
    outsider = site.outsider()
    for when in _moments(site, at, site.count(1, 3), 2 * HOUR, 6 * HOUR):
        sizes = [(site.count(40, 200), site.count(200, 12_000)) for _ in range(site.count(30, 200))]
        site.talk(when, outsider, site.master, RDP_PORT, *(size for pair in sizes for size in pair), pause=3)
    return outsider


def tool_copied_over_file_shares(site: GridSite, at: float) -> Host:
    """An office host copies a program to the control servers and starts it, as PsExec does (T0867)."""
    source, tool = _office_host(site), site.count(60_000, 900_000)
    for when, host in _paced(site, at, _some(site, [site.master, site.head_end], 1, 2), 300, 3 * HOUR):
        site.talk(when, source, host, SMB_PORT, 180, 250, 600, 300, tool, 84, *[220, 160] * site.count(3, 12))
    return source


def outstations_reflashed(site: GridSite, at: float) -> Host:
    """The administrator's host uploads an image to outstations, which it never logs in to (T0857)."""
    image = site.count(150_000, 2_000_000)
    for when, outstation in _paced(site, at, _some(site, site.outstations, 1, 4), 900, 4 * HOUR):
        site.log_in(when, site.admin, outstation, site.count(2, 8), upload=image)
    return site.admin


# Command and control


def master_beacons(site: GridSite, at: float) -> Host:
    """An implant on the master or head end asks an outside host for orders at intervals (T0869)."""
    victim, handler = site.random.choice((site.master, site.head_end)), site.outsider()
    period, request = site.spread(120, 1800), site.count(250, 900)
    for number in range(int(site.random.uniform(3, 7) * HOUR / period)):
        orders = site.count(1000, 20_000) if site.chance(0.1) else 180
        when = at + period * (number + site.random.uniform(0, 0.2))
        site.talk(when, victim, handler, HTTPS_PORT, request, orders)
    return victim


def concentrator_reverse_shell(site: GridSite, at: float) -> Host:
    """The concentrator holds a connection to an outsider, who types while it answers."""
    port = site.random.choice((HTTPS_PORT, OTHER_HTTPS_PORT, SHELL_PORT))
    session = Session(site, at, site.concentrator, site.outsider(), port).open()
    for when in _moments(site, at + 5, site.count(15, 120), 1200, 6 * HOUR):
        session.at = max(session.at, when)
        session.say(SERVER, site.count(30, 140))
        session.say(CLIENT, site.count(60, 6000))
    session.close("fin")
    return site.concentrator


def dns_tunnel(site: GridSite, at: float) -> Host:
    """A host that uses the site's resolver trades data in long queries and answers, as OilRig did."""
    victim = site.random.choice([site.concentrator, *site.workstations])
    for when in _moments(site, at, site.count(80, 600), 2 * HOUR, 7 * HOUR):
        query = site.random.randrange(130, 250)
        site.ask(when, victim, site.server, DNS_PORT, query, query + site.count(30, 250))
    return victim


# Theft of data


def billing_records_sent_out(site: GridSite, at: float) -> Host:
    """The head end uploads an archive, in parts, to an outside host (T0882)."""
    drop, part = site.outsider(), site.count(100_000, 1_000_000)
    for when in _moments(site, at, site.count(3, 12), HOUR, 7 * HOUR):
        site.talk(when, site.head_end, drop, HTTPS_PORT, 520, 4000, part, 300)
    return site.head_end


def load_profiles_harvested(site: GridSite, at: float) -> Host:
    """The head end is used to read the whole history of meter after meter (T0802)."""
    for when, meter in _paced(site, at, _some(site, site.meters, 6, 30), HOUR, 6 * HOUR):
        page = bytes.fromhex("c401c1 00") + dlms.tagged(9, site.random.randbytes(site.count(300, 900)))
        _head_end_visit(site, when, meter, *[dlms.get(LOAD_PROFILE), page] * site.count(10, 50))
    return site.head_end


def broker_eavesdropped(site: GridSite, at: float) -> Host:
    """A sensor or a new host subscribes to every topic on the server, and stays to listen."""
    spy = site.random.choice(site.sensors) if site.sensors and site.chance(0.5) else _plugged_in(site, at)
    link, broker = mqtt.Link(f"sensor-{spy[-1]}"), mqtt.Link()
    session = Session(site, at + 5, spy, site.server, mqtt.PORT).open()
    session.talk(*link.connect(), *link.subscribe("#", "$SYS/#"))
    for _ in range(site.count(30, 300)):
        session.at += 55  # within the keep-alive time
        session.talk(*mqtt.PING)
        topic = "feeder/load" if site.sensors and site.chance(0.2) else "$SYS/broker/uptime"
        session.say(SERVER, broker.publish(topic, qos=0)[0])
    session.close("fin")
    return spy


# Tampered field devices


def meter_worm(site: GridSite, at: float) -> Host:
    """A meter loads its own image on its neighbours, as IOActive showed could be done."""
    carrier, *neighbours = _some(site, site.meters, 3, 8)
    image = _image_transfer(site, site.count(20, 120))
    for when, meter in _paced(site, at, neighbours, 1800, 6 * HOUR):
        site.visit(when, carrier, meter, *image)
    return carrier


def meter_probes_back_office(site: GridSite, at: float) -> Host:
    """A meter's link is used to try the utility's servers, and to log in to the concentrator."""
    meter = site.random.choice(site.meters)
    targets = [site.random.choice((site.head_end, site.server)) for _ in range(site.count(2, 8))]
    for when, host in _paced(site, at, targets, 600, 3 * HOUR):
        port = site.random.choice((TELNET_PORT, HTTP_PORT, SMB_PORT, DATABASE_PORT))
        Session(site, when, meter, host, port).refuse()
    site.log_in(when + site.spread(60, 1800), meter, site.concentrator, site.count(3, 30))
    return meter


def outstation_joins_botnet(site: GridSite, at: float) -> Host:
    """An outstation fetches a program and then reports to an outside broker, as under IOCONTROL."""
    victim, handler = site.random.choice(site.outstations), site.outsider()
    site.talk(at, victim, site.outsider(), HTTP_PORT, 120, site.count(40_000, 400_000))
    for when in _moments(site, at + 300, site.count(4, 30), 2 * HOUR, 7 * HOUR):
        site.ask(when, victim, site.server, DNS_PORT, 45, 90)
        link = mqtt.Link(site.random.randbytes(8).hex())
        turns = link.connect() + link.subscribe("push") + link.publish("hello", bytes(site.count(50, 400)))
        site.talk(when + 1, victim, handler, mqtt.PORT, *turns)
    return victim


def implant_takes_outstation_address(site: GridSite, at: float) -> Host:
    """A planted device keeps claiming an outstation's address, and reads the real one itself (T0830)."""
    implant, outstation = _plugged_in(site, at), site.random.choice(site.outstations)
    for number, when in enumerate(_moments(site, at + 20, site.count(20, 120), 1800, 4 * HOUR)):
        site.claim(when, outstation, site.hardware_of(implant))
        if number % 10 == 0:
            site.command(when + 2, implant, outstation, Station.poll)
    site.claim(when + 60, outstation)  # it puts things back
    return implant


HELD_BACK: dict[str, Intrusion] = {
    intrusion.__name__: intrusion
    for intrusion in (
        rogue_master_trips_breakers,
        hijacked_master_opens_every_feeder,
        master_restarts_outstations,
        master_moves_set_points,
        office_host_maps_points,
        head_end_disconnects_customers,
        head_end_pushes_firmware,
        laptop_rewrites_tariffs,
        meter_passwords_sprayed,
        slow_service_survey,
        concentrator_as_stepping_stone,
        remote_desktop_from_outside,
        tool_copied_over_file_shares,
        outstations_reflashed,
        master_beacons,
        concentrator_reverse_shell,
        dns_tunnel,
        billing_records_sent_out,
        load_profiles_harvested,
        broker_eavesdropped,
        meter_worm,
        meter_probes_back_office,
        outstation_joins_botnet,
        implant_takes_outstation_address,
    )
}
