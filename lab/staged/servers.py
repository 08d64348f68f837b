"""The site's servers. Their accounts and files exist only inside its mount namespace."""

from collections.abc import Callable, Iterable

from lab.staged.plan import Plan

USER = "fitter"


def _accounts(plan: Plan) -> str:
    return f"""
        cp -a /etc /run/etc && mount --bind /run/etc /etc && mount -t tmpfs scratch /var/log || exit
        sed -i 's/^hosts:.*/hosts: files/' /etc/nsswitch.conf
        useradd --no-log-init -m -d /run/{USER} -s /bin/sh -p "$(openssl passwd -6 {plan.password})" {USER}
        head -c {plan.count(20_000, 1_500_000)} /dev/urandom > /run/{USER}/image; chmod 755 /run/{USER}
        head -c {plan.count(200, 6000)} /dev/urandom > /run/{USER}/index.html
    """


def _listen(plan: Plan, service: str, handler: str) -> str:
    return f"socat TCP{plan.version}-LISTEN:{plan.ports[service]},fork,reuseaddr,backlog=128 {handler} &"


def _ssh(plan: Plan) -> str:
    return f"""
        mkdir -p /run/sshd; ssh-keygen -q -t {plan.random.choice(("ed25519", "ecdsa"))} -N '' -f /run/lab/key
        /usr/sbin/sshd -f /dev/null -h /run/lab/key -p {plan.ports["ssh"]} -o MaxStartups=100 \
            -o UsePAM={plan.random.choice(("yes", "no"))} -o MaxAuthTries={plan.random.choice((3, 6))} \
            -o KbdInteractiveAuthentication=no
    """


def _ftp(plan: Plan) -> str:
    settings = (
        f"listen{'_ipv6' * plan.ipv6}=YES listen_port={plan.ports['ftp']} local_enable=YES write_enable=YES "
        "pam_service_name=vsftpd secure_chroot_dir=/run/empty seccomp_sandbox=NO isolate=NO "
        f"isolate_network=NO max_per_ip=0 delay_failed_login=0 max_login_fails={plan.random.choice((1, 3))}"
    )
    return f"mkdir /run/empty; printf '%s\\n' {settings} > ftp.conf; vsftpd /run/lab/ftp.conf &"


def _telnet(plan: Plan) -> str:
    """Beside it lies the flaw that the root-shell attack uses: a copy of the shell that is set-uid."""
    flaw = f"cp /bin/dash /run/{USER}/report; chmod 4755 /run/{USER}/report"
    return f"{flaw}\n{_listen(plan, 'telnet', 'EXEC:/usr/sbin/telnetd,nofork')}"


def _web(plan: Plan) -> str:
    host = "[::]:" * plan.ipv6
    return f"""
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=lab -keyout k -out c
        htpasswd -bcs /run/users {USER} {plan.password}; mount -t tmpfs scratch /var/lib/nginx
        echo 'events {{ worker_connections 4000; }} http {{ access_log off; server {{ root /run/{USER};
            listen {host}{plan.ports["http"]}; listen {host}{plan.ports["https"]} ssl;
            ssl_certificate /run/lab/c; ssl_certificate_key /run/lab/k;
            location /admin {{ auth_basic lab; auth_basic_user_file /run/users; }} }} }}' > web.conf
        nginx -c /run/lab/web.conf
    """


def _mqtt(plan: Plan) -> str:
    return f"""
        mosquitto_passwd -b -c /run/mqtt-users {USER} {plan.password}; chown mosquitto /run/mqtt-users
        printf '%s\\n' 'listener {plan.ports["mqtt"]}' 'password_file /run/mqtt-users' > mqtt.conf
        mosquitto -d -c /run/lab/mqtt.conf
    """


def _dns(plan: Plan) -> str:
    return f"dnsmasq -C /dev/null --no-resolv --port={plan.ports['dns']} --address=/lab/{plan.server}"


def _devices(plan: Plan) -> str:
    return (
        plan.player("devices", plan.server, *(plan.ports[name] for name in ("dlms", "modbus", "ntp"))) + " &"
    )


def _shell(plan: Plan) -> str:
    return _listen(plan, "shell", "EXEC:/bin/dash" + plan.random.choice(("", ",pty,stderr,setsid")))


_SERVERS: dict[str, Callable[[Plan], str]] = {
    "ssh": _ssh, "ftp": _ftp, "telnet": _telnet, "web": _web, "mqtt": _mqtt, "dns": _dns, "devices": _devices,
    "shell": _shell,
}  # fmt: skip


def site_script(plan: Plan, servers: Iterable[str]) -> str:
    """It prints a line when the servers are up."""
    started = "\n".join(_SERVERS[name](plan) for name in sorted(servers) if name)
    return f"{{ {_accounts(plan)}\n{started}\n}} >&2; sleep 2; echo; sleep infinity"
