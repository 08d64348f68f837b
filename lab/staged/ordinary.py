"""Normal work, as shell commands for the field host. Each names the server that it needs."""

from collections.abc import Callable

from lab.staged.plan import METERS, Plan, Role
from lab.staged.servers import USER

Part = tuple[str, Callable[[Plan], str]]


def _every(seconds: float, command: str) -> str:
    return f"while :; do {command}; sleep {seconds:.2f}; done"


def _one(plan: Plan, role: Role) -> str:
    return f"{plan.address(role)}+1"


def _meter_calls(plan: Plan, meters: int, rate: float, firmware_blocks: int) -> str:
    ends = _one(plan, Role.FIELD), f"{plan.address(Role.SITE, METERS)}+{meters}", plan.ports["dlms"]
    return plan.player("calls", *ends, meters, rate, "dlms", firmware_blocks)


def polling(plan: Plan) -> str:
    meters = plan.count(50, 2500)
    return _every(plan.spread(5, 30), _meter_calls(plan, meters, meters / plan.spread(4, 20), 0))


def roll_out(plan: Plan) -> str:
    return _meter_calls(plan, plan.count(5, 80), plan.spread(2, 20), plan.count(5, 25))


def reconnecting(plan: Plan) -> str:
    """Every meter calls the broker as the power comes back."""
    meters = plan.count(100, 1500)
    ends = f"{plan.address(Role.FIELD, METERS)}+{meters}", _one(plan, Role.SITE), plan.ports["mqtt"]
    return plan.player("calls", *ends, meters, plan.spread(50, 600), "mqtt", f"{USER}:{plan.password}")


def modbus(plan: Plan) -> str:
    units = plan.count(1, 8)
    ends = f"{plan.address(Role.FIELD, 2)}+1", f"{plan.address(Role.SITE, 10)}+{units}", plan.ports["modbus"]
    return plan.player("calls", *ends, 600, units * plan.spread(0.3, 4), "modbus", 0)


def publishing(plan: Plan) -> str:
    command = (
        f"mosquitto_pub -h {plan.server} -p {plan.ports['mqtt']} -u {USER} -P {plan.password} -t a -m b -q 1"
    )
    return _every(plan.spread(0.4, 5), command)


def name_lookups(plan: Plan) -> str:
    names = " ".join(f"host{number}.lab" for number in range(plan.count(1, 20)))
    return _every(plan.spread(1, 6), f"dig +tries=1 -p {plan.ports['dns']} @{plan.server} {names}")


def time_requests(plan: Plan) -> str:
    clients = plan.count(5, 400)
    ends = f"{plan.address(Role.FIELD, METERS)}+{clients}", plan.server, plan.ports["ntp"]
    return plan.player("packets", *ends, clients, plan.spread(2, 200), "udp", 48)


def web(plan: Plan) -> str:
    pages = f"'{plan.url(plan.random.choice(('http', 'https')))}?[1-{plan.count(1, 12)}]'"
    return _every(plan.spread(1, 8), f"curl -sk --parallel {pages}")


def ssh_command(plan: Plan, password: str) -> str:
    options = "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
    return f"sshpass -p {password} ssh {options} -p {plan.ports['ssh']} {USER}@{plan.server}"


def ssh(plan: Plan) -> str:
    typo = f"{ssh_command(plan, 'typo')} true; " * plan.chance(0.4)
    command = plan.random.choice(("uptime", "ls -l /etc", "cat image"))
    return typo + _every(plan.spread(3, 15), f"{ssh_command(plan, plan.password)} {command}")


def backup(plan: Plan) -> str:
    files = f"'{plan.url('ftp')}{{image{',index.html' * plan.count(1, 30)}}}'"
    return _every(15, f"curl -s -u {USER}:{plan.password} {files}")


def telnet(plan: Plan) -> str:
    chores = plan.random.sample(("uptime", "'ls -l'", "id", "df", "'cp image old'"), 3)
    return plan.player(
        "typist",
        plan.server,
        plan.ports["telnet"],
        plan.spread(0.01, 2),
        USER,
        plan.password,
        *chores,
        "exit",
    )


def monitoring(plan: Plan) -> str:
    hosts = " ".join(plan.address(Role.SITE, METERS + number) for number in range(plan.count(3, 300)))
    return _every(plan.spread(2, 10), f"fping -q -r 1 -i {plan.count(2, 30)} {hosts}")


def discovery(plan: Plan) -> str:
    """For the site's host, since broadcasts do not cross the cable."""
    group = "ff05::c" if plan.ipv6 else "239.255.255.250"
    return plan.player("packets", _one(plan, Role.SITE), group, 1900, 60, plan.spread(0.3, 3), "udp", 120)


WORK: list[Part] = [
    ("devices", polling), ("devices", polling), ("devices", roll_out), ("mqtt", reconnecting),
    ("devices", modbus), ("mqtt", publishing), ("dns", name_lookups), ("devices", time_requests),
    ("web", web), ("ssh", ssh), ("ftp", backup), ("telnet", telnet), ("", monitoring),
]  # fmt: skip
