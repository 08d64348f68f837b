"""Keeps the kernels' machine code on disk, checks it before use, and has it compiled again if need be."""

import fcntl
import hashlib
import os
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import numpy as np

from feature_extractor.errors import InputError
from feature_extractor.system.files import write_atomically

LINKER_OPTIONS = ("-shared", "-z", "noexecstack", "-z", "relro", "-z", "now")
_PACKAGE = Path(__file__).parents[1]
_WITHOUT_KERNELS = {"__pycache__", "system"}
_CHECKSUM_SIZE = hashlib.sha256().digest_size
_KEPT_SECONDS = 30 * 86_400  # code under another key may be that of a second install, or of a roll-back


def linker() -> str | None:
    """With one, the code is a shared library. Without, each start spends 0.1 s and 55 MB on LLVM."""
    places = (f"{folder}/ld" for folder in os.get_exec_path() if sys.platform == "linux")
    return next((place for place in places if os.access(place, os.X_OK)), None)  # shutil is slow to import


def _processor() -> list[str]:
    if sys.platform != "linux":
        return list(os.uname())
    with Path("/proc/cpuinfo").open() as lines:
        first_core = takewhile(str.strip, lines)
        return [line for line in first_core if line.startswith(("model", "flags", "Features", "CPU "))]


def _version(package: str) -> bytes:
    """Importing either package, or importlib.metadata, would slow every start."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise InputError(f"compiling the packet path needs the package {package}")
    return Path(spec.origin).with_name("_version.py").read_bytes()


def code_path() -> Path:
    """Its name is a digest of all that the code depends on."""
    tools = [sys.version, np.__version__, _version("numba"), _version("llvmlite"), bool(linker())]
    key = hashlib.sha256(repr([_processor(), *tools]).encode())
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(set(subfolders) - _WITHOUT_KERNELS)
        for name in sorted(name for name in names if name.endswith(".py")):
            key.update(Path(folder, name).read_bytes())
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "meterwatch")
    cache = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("CACHE_DIRECTORY") or user_cache
    return Path(cache, f"kernels-{key.hexdigest()[:16]}.o")


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the name too, so that sound code for another version does not pass."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _verified(path: Path) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    code, checksum = content[:-_CHECKSUM_SIZE], content[-_CHECKSUM_SIZE:]
    return code if checksum == _checksum(path, code) else None


def load(path: Path) -> bytes:
    if code := _verified(path):
        return code
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (path.parent / "kernels.lock").open("w")
    except OSError as error:
        raise InputError(
            f"cannot keep compiled code in {path.parent}: {error.strerror}; "
            "set NUMBA_CACHE_DIR to a writable folder"
        ) from error
    reason = f"because {path} is damaged" if path.exists() else "once per install"
    print(f"meterwatch: compiling the packet path for this machine, {reason}", file=sys.stderr)
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return _verified(path) or _rebuild(path)  # another process may have done it meanwhile


def _rebuild(path: Path) -> bytes:
    for other in path.parent.glob("kernels-*.o"):
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
    code = _compile()
    try:
        write_atomically(path, code + _checksum(path, code))
    except OSError as error:  # a full disk must not keep the sensor from running
        print(f"meterwatch: warning: cannot save {path}: {error.strerror}", file=sys.stderr)
    return code


def _run(*command: str | Path) -> bytes:
    import subprocess

    child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, cwd=_PACKAGE.parent)
    if child.returncode:
        raise InputError(f"compiling the packet path failed with status {child.returncode}")
    return child.stdout


def _compile() -> bytes:
    from tempfile import TemporaryDirectory

    compiler, ld = [sys.executable, "-m", "feature_extractor.compiled.compiler"], linker()
    if ld is None:
        return _run(*compiler)
    with TemporaryDirectory() as folder:
        code, library = Path(folder, "kernels.o"), Path(folder, "kernels.so")
        code.write_bytes(_run(*compiler, "library"))
        _run(ld, *LINKER_OPTIONS, "-o", library, code)
        return library.read_bytes()
