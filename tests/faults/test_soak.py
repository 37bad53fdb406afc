"""Process churn, reloads and a snapshot every few seconds leave memory and descriptors flat."""

import itertools
import os
import re
import time
from pathlib import Path
from statistics import median

import harness
from harness import ROOT, profview, run

SECONDS = 60 * float(os.environ.get("PROFD_SOAK_MINUTES", 30))
BUILD_ID = bytes.fromhex("5eed50a4" * 2)
# By how much the last quarter's median may exceed the second quarter's.
ALLOWED = {"daemon KiB": 2048, "resolver KiB": 8192, "descriptors": 20, "threads": 0,
           "mappings": 20}


def measure(daemon):
    def resident_kib(pid):
        return sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)",
                                       Path(f"/proc/{pid}/status").read_text())))

    proc = Path(f"/proc/{daemon.process.pid}")
    history_kib = daemon.status()["history_bytes"] // 1024
    return {"daemon KiB": resident_kib(daemon.process.pid) + history_kib,
            "resolver KiB": sum(map(resident_kib, daemon.children())),
            "descriptors": len(os.listdir(proc / "fd")),
            "threads": len(os.listdir(proc / "task")),
            "mappings": (proc / "maps").read_text().count("\n")}


def churn(folder, image, number):
    """A hundred short processes, and a threaded program that has never been seen before."""
    program = folder / f"new{number}"
    program.write_bytes(image.replace(BUILD_ID, number.to_bytes(8, "big")))
    program.chmod(0o755)
    run("nice", "timeout", "0.1", program, f"soak{number}", 4, status=124)
    program.unlink()
    run("nice", "sh", "-c", "for i in $(seq 100); do /bin/true; done")


def test_memory_and_descriptors_stay_flat(tmp_path):
    image = harness.compile_workload(ROOT / "tests/vm/programs/spin.c", tmp_path / "spin",
                                     f"-Wl,--build-id=0x{BUILD_ID.hex()}").read_bytes()
    config = tmp_path / "profd.conf"
    config.touch()
    # The history has to fill early on, or its growth would hide a leak.
    daemon = harness.Daemon(tmp_path / "daemon", f"History={int(SECONDS / 15)}s", config=config)
    readings, end = [], time.monotonic() + SECONDS
    try:
        for number in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
            churn(tmp_path, image, number)
            snapshot = daemon.snapshot()
            profview("verify", snapshot)
            snapshot.path.unlink()
            if number % 20 == 0:
                config.write_text(f"[Recorder]\nFrequency={99 + number // 20 % 2}\n")
                daemon.ctl("reload")
            time.sleep(2.5)
            readings.append(measure(daemon))
        print(f"\n{len(readings)} snapshots.", daemon.status())
    finally:
        daemon.stop()
    size = len(readings) // 4
    quarters = {name: [median(reading[name] for reading in readings[start:start + size])
                       for start in range(0, 4 * size, size)] for name in ALLOWED}
    for name, medians in quarters.items():
        print(f"{name:>12}, median of each quarter: {medians}")
    assert not [name for name, medians in quarters.items()
                if medians[3] > medians[1] + ALLOWED[name]]
