"""What hostile workloads make the daemon cost, at default settings and the service's priority."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import tenants
from rig import Process, Profd, profd, running, show, stacks_of
from tenants import Tenant

SETTLE_SECONDS = 2
WATCH_SECONDS = 12
WINDOW_SECONDS = 10
TOGETHER = "together"
CASES = [*tenants.hostile(), TOGETHER]


def cpu_seconds(daemon: Profd) -> float:
    """Of the daemon, its resolver, and the resolvers that it has replaced."""
    fields = Path(f"/proc/{daemon.pid}/stat").read_text().rpartition(")")[2].split()
    reaped_ticks = int(fields[13]) + int(fields[14])  # cutime and cstime
    return daemon.cpu_seconds() + reaped_ticks / os.sysconf("SC_CLK_TCK")


def highest_core_share(daemon: Profd) -> float:
    readings = []
    for _ in range(WATCH_SECONDS):
        readings.append((time.monotonic(), cpu_seconds(daemon)))
        time.sleep(1)
    readings.append((time.monotonic(), cpu_seconds(daemon)))
    windows = zip(readings, readings[WINDOW_SECONDS:])
    return max((used - used_before) / (end - start)
               for (start, used_before), (end, used) in windows)


def try_snapshot(daemon: Profd) -> str:
    try:
        snapshot, seconds = daemon.snapshot()
        stacks = stacks_of(snapshot, tenants.BYSTANDER_COMM)
    except subprocess.CalledProcessError as failure:
        return f"no snapshot of the bystander: {failure.stderr.strip()}"
    return f"snapshot {seconds * 1e3:.0f} ms, bystander {tenants.whole_share(stacks):.1%}"


def measure_beside(hogs: list[Tenant], programs: Path) -> str:
    with profd(wrapper=tenants.AT_SERVICE_PRIORITY) as daemon, ExitStack() as processes:
        def start(tenant: Tenant, uid: int) -> Process:
            return processes.enter_context(running(tenant.command(uid, programs)))

        started = [start(hog, tenants.HOG_UID - index) for index, hog in enumerate(hogs)]
        for process in started:
            tenants.await_ready(process)
        start(tenants.bystander(rounds=1000, compute_ms=150, stall_ms=150), tenants.BYSTANDER_UID)
        # The first reading of each file belongs in this pause.
        time.sleep(SETTLE_SECONDS)
        share = highest_core_share(daemon)
        outcome = try_snapshot(daemon)
        peak_mib = tenants.peak_rss_mib(Path(f"/proc/{daemon.pid}/status").read_text())
    return f"peak {peak_mib:.0f} MiB, {share:.1%} of a core, {outcome}"


def measure_cases(names: list[str]) -> None:
    hogs = tenants.hostile()
    with tenants.built_programs() as programs:
        for name in names:
            chosen = list(hogs.values()) if name == TOGETHER else [hogs[name]]
            show(name, measure_beside(chosen, programs))
