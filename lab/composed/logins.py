"""What logins look like on the wire, whether they succeed or fail."""

from collections.abc import Callable, Sequence

from lab.composed.site import Site
from lab.composed.wire import CLIENT, SERVER, Session

# Each takes the number of wrong passwords, whether a right one follows, and the pause before each.
Login = Callable[[Site, Session, int, bool, float], None]

_NEW_KEYS = bytes.fromhex("0000000c0a15") + bytes(10)


def _name(site: Site) -> bytes:
    return site.random.choice((b"root", b"admin", b"operator", b"meter", b"backup", b"anonymous"))


def ssh(site: Site, session: Session, failures: int, succeeds: bool, pause: float) -> None:
    acceptance = site.random.choice((44, 52, 64))
    session.talk(
        b"SSH-2.0-client\r\n", b"SSH-2.0-server\r\n", site.count(500, 1500), bytes(site.count(400, 1100))
    )
    session.talk(48, bytes(site.count(200, 900)) + _NEW_KEYS, 60, bytes(acceptance))
    for _ in range(failures + site.chance(0.8)):
        session.talk(site.count(60, 150), bytes(acceptance + 16), pause=pause)
    if succeeds:
        session.talk(site.count(80, 700), bytes(acceptance - 16), pause=pause)
        for _ in range(site.count(1, 20)):
            session.talk(site.count(36, 200), site.count(36, 3000), pause=pause)


def ftp(site: Site, session: Session, failures: int, succeeds: bool, pause: float) -> None:
    session.say(SERVER, b"220 " + b"x" * site.count(4, 200) + b"\r\n")
    for reply in [b"530 Login incorrect.\r\n"] * failures + [b"230 Logged in.\r\n"] * succeeds:
        session.talk(
            b"USER %s\r\n" % _name(site), b"331 Password?\r\n", b"PASS secret\r\n", reply, pause=pause
        )
    for _ in range(succeeds * site.count(1, 12)):
        session.talk(site.random.choice((b"LIST\r\n", b"STOR log\r\n", b"RETR image\r\n")), b"226 Done.\r\n")


def shell(site: Site, session: Session, steps: Sequence[tuple[bytes, bytes]], pause: float) -> None:
    """Commands and what they print, typed key by key or a line at a time."""
    by_key = site.chance(0.5)
    for command, output in steps:
        session.at += pause * site.random.random()
        for key in command if by_key else ():
            session.talk(bytes((key,)), bytes((key,)), pause=min(pause, 0.1))
        session.say(CLIENT, b"\r\n" if by_key else command + b"\r\n")
        session.say(SERVER, b"\r\n" + output)


def chores(site: Site, prompt: bytes) -> list[tuple[bytes, bytes]]:
    commands = (b"ls -l", b"df", b"uptime", b"cd /etc", b"cat notes", b"./report", b"cp a b", b"chmod +x job")
    listing = b"some output\r\n"
    return [
        (site.random.choice(commands), listing * site.count(1, 30) + prompt) for _ in range(site.count(1, 8))
    ]


def telnet_login(site: Site, session: Session, failures: int, name: bytes | None, pause: float) -> None:
    session.talk(b"\xff\xfd\x03", b"\xff\xfb\x01\r\nlogin: ")
    for _ in range(failures):
        session.talk(
            _name(site) + b"\r\n", b"Password: ", b"x\r\n", b"\r\nLogin incorrect\r\nlogin: ", pause=pause
        )
    if name:
        prompt = b"\r\n# " if name == b"root" else b"\r\n$ "
        session.talk(name + b"\r\n", b"Password: ", b"x\r\n", prompt, pause=pause)


def telnet(site: Site, session: Session, failures: int, succeeds: bool, pause: float) -> None:
    name = site.random.choice((b"root", b"operator", b"operator")) if succeeds else None
    telnet_login(site, session, failures, name, pause)
    if name:
        steps = chores(site, b"# " if name == b"root" else b"$ ")
        if name != b"root" and site.chance(0.4):
            steps += [
                (site.random.choice((b"su -", b"sudo -s")), b"Password: "),
                (b"x", b"# "),
                *chores(site, b"# "),
            ]
        shell(site, session, steps, pause)


def mqtt(site: Site, session: Session, failures: int, succeeds: bool, pause: float) -> None:
    connect = b"\x10\x28\x00\x04MQTT\x04" + bytes(site.count(20, 80))
    session.talk(connect, b"\x20\x02\x00" + (b"\x00" if succeeds else b"\x05"))
    if succeeds:
        session.talk(site.count(20, 400), 4, pause=pause)


def http(site: Site, session: Session, failures: int, succeeds: bool, pause: float) -> None:
    request = b"GET / HTTP/1.1\r\nAuthorization: Basic eDp4\r\n" + b"x" * site.count(10, 400) + b"\r\n\r\n"
    for status in [b"401 Unauthorized"] * failures + [b"200 OK"] * succeeds:
        session.talk(request, b"HTTP/1.1 %s\r\n\r\n" % status + bytes(site.count(20, 1200)), pause=pause)


LOGINS: dict[str, tuple[Login, int]] = {
    "ssh": (ssh, 22),
    "ftp": (ftp, 21),
    "telnet": (telnet, 23),
    "mqtt": (mqtt, 1883),
    "http": (http, 80),
}
