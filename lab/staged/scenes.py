"""Plays one scene, and writes its capture and labels."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

from feature_extractor.extraction import read_frame
from lab.composed.scenes import QUIET
from lab.composed.wire import NORMAL, write_label_rows
from lab.staged.cable import carry
from lab.staged.host import running
from lab.staged.hostile import ATTACKS
from lab.staged.ordinary import WORK, discovery
from lab.staged.plan import Plan, Role
from lab.staged.servers import site_script

SCENES = [*ATTACKS, *[QUIET] * 8]
TOOLS = (
    "ab", "curl", "dig", "dnsmasq", "fping", "hydra", "ip", "mosquitto", "mosquitto_pub", "nft", "nginx",
    "nmap", "openssl", "slowhttptest", "socat", "sshd", "sshpass", "telnetd", "unshare", "vsftpd",
)  # fmt: skip
_SECONDS = 30
_FIREWALL = (
    "nft 'add table inet t; add chain inet t c {{ type filter hook input priority 0; }}; "
    "add rule inet t c meta l4proto {{ tcp, udp }} th dport != {{ {} }} ct state != established drop'"
)


def _scripts(plan: Plan, scene: str) -> dict[Role, str]:
    work = plan.random.sample(
        WORK, plan.random.randint(3, 5) if scene == QUIET else plan.random.randint(1, 2)
    )
    servers, attack = {server for server, _ in work}, "sleep 25"
    if scene != QUIET:
        server, command = ATTACKS[scene][1]
        servers.add(server)
        attack = f"sleep {plan.random.uniform(2, 5):.1f}; {command(plan)}; sleep 3"
    before = f"{{ sleep 2; {discovery(plan)}; }} >&2 &\n" * plan.chance(0.2)
    if scene.endswith("scan") and plan.chance(0.5):
        before += _FIREWALL.format(", ".join(map(str, plan.ports.values()))) + "\n"
    return {
        Role.SITE: before + site_script(plan, servers),
        Role.FIELD: "".join(f"{{ {command(plan)}; }} >/dev/null &\n" for _, command in work)
        + "sleep infinity",
        Role.ATTACKER: f"{{ {attack}; }} >&2; echo; sleep infinity",
    }


def stage(scene: str, seed: str, path: Path) -> None:
    """The attacker's host does nothing but attack, so its addresses give exact labels."""
    plan = Plan(f"{seed} {scene}", may_use_ipv6=scene != "slow-connections")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        log, ends = Path(folder, "log"), {}
        for role, script in _scripts(plan, scene).items():
            ends[role], output = stack.enter_context(running(plan, role, script, log))
            if role is Role.SITE and not output.readline():
                raise OSError(f"the lab's servers did not start: {log.read_text()[-500:]}")
        carry(plan, ends, _SECONDS, output).write(path)
        connections = read_frame(path)
        attacks = connections["src_ip"].map(plan.is_attacker) | connections["dst_ip"].map(plan.is_attacker)
        if scene != QUIET and not attacks.any():
            raise OSError(f"{scene} sent nothing: {log.read_text()[-500:]}")
    columns = connections[["ts", "protocol_type", "src_ip", "src_port", "dst_ip", "dst_port"]].itertuples(
        False
    )
    label = (ATTACKS[scene][0], scene) if scene != QUIET else NORMAL
    write_label_rows(
        path, ((*row, *(label if hit else NORMAL)) for row, hit in zip(columns, attacks, strict=True))
    )
