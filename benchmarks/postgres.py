"""A throw-away PostgreSQL server on loopback, for tests and benchmarks."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from meterwatch.demo.ports import free_ports


def postgres_programs() -> Path | None:
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).parent if found else None


@contextmanager
def postgres_server(programs: Path, durable: bool = True) -> Iterator[str]:
    """Yields its URL, without a database name."""
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    (port,) = free_ports(1)
    with TemporaryDirectory(prefix="meterwatch-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program: str, *arguments: str) -> None:
            command = [str(programs / program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run("initdb", "--username=meterwatch", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -c fsync={'on' if durable else 'off'}"
        run("pg_ctl", "start", "--wait", "--timeout=180", "--log=log", "-o", options)
        try:
            yield f"postgresql://meterwatch@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
