"""What a process has used so far."""

import re
from pathlib import Path

import psutil


def cpu_seconds(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def peak_megabytes(process: psutil.Process) -> float:
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def folder_megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("[!.]*") if path.is_file()) / 1e6
