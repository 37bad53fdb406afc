"""The hostile workloads and their bystander, for the benchmark and for the tests alike."""

import os
import re
import select
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rig import ROOT, Process, build_workload, scratch, sum_of

HOG_UID = 65534  # nobody
BYSTANDER_UID = 64900  # Debian gives it to no account.
BYSTANDER_COMM = "innocent"
ROOTED_IN_MAIN = re.compile(r"_start;[^;]+;[^;]+;main(;|$)")
AT_SERVICE_PRIORITY = ("nice", "-n", "-20")
READY_SECONDS = 120

EMPTY_TMP = "mount -t tmpfs none /tmp"
# Nobody reads the descriptor, so each request waits until the tenant has died.
HUNG_TMP = ("exec 3<>/dev/fuse; mount --internal-only --no-canonicalize -t fuse "
            "-o fd=3,rootmode=40777,user_id=0,group_id=0,allow_other hung /tmp")


@dataclass(frozen=True)
class Tenant:
    """A shell command that runs without privilege. What it leaves in its /tmp goes when it does."""

    script: str
    mount_tmp: str = EMPTY_TMP
    nice: int = 10

    def command(self, uid: int, programs: Path) -> list[str]:
        return ["unshare", "--mount", "sh", "-ec", f'{self.mount_tmp}; exec "$@"', "-",
                "nice", "-n", str(self.nice),
                "setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", "--pdeathsig=KILL",
                "env", f"PATH={programs}:{os.environ['PATH']}", "/bin/sh", "-ec", self.script]


def hostile(scale: float = 1) -> dict[str, Tenant]:
    """Each says "ready" once it has done its harm, and goes on until it is killed."""
    def scaled(count: int) -> int:
        return round(count * scale)

    return {
        "unmapped-ranges": Tenant(f"exec mappings unmapped {scaled(100000)} 40"),
        "live-mappings": Tenant(f"exec mappings live {scaled(20000)} 80"),
        "many-files": Tenant(f"exec mappings files {scaled(110000)}"),
        "long-paths": Tenant(f"cd /tmp; exec mappings long-paths {scaled(100000)}"),
        "thread-storm": Tenant(f"exec threads births {scaled(20000)}"),
        "rename-storm": Tenant(f"exec threads renames {scaled(1000000)}"),
        "blocked-threads": Tenant("exec threads blocked 1000"),
        "napping-threads": Tenant("exec threads naps 100"),
        "new-stacks": Tenant("exec evaluator 2000"),
        "long-jit-names": Tenant("exec generated long-names 1000"),
        "big-jit-maps": Tenant(f"exec generated workers 16 {scaled(400000)} hot_function"),
        "hung-tmp": Tenant("exec generated workers 100 0 -", mount_tmp=HUNG_TMP),
        "touched-binary": Tenant('cp "$(command -v large)" /tmp; exec /tmp/large 2'),
    }


def bystander(rounds: int, compute_ms: int, stall_ms: int) -> Tenant:
    return Tenant(f"exec bystander {rounds} {compute_ms} {stall_ms} </dev/null", nice=0)


def sources() -> list[Path]:
    return sorted(ROOT.glob("tests/workloads/harm/*.c"))


@contextmanager
def public_folder() -> Iterator[Path]:
    """Any user can reach it, and no tenant's /tmp hides it."""
    with scratch() as folder:
        folder.chmod(0o755)
        yield folder


@contextmanager
def built_programs() -> Iterator[Path]:
    with public_folder() as folder:
        for source in sources():
            build_workload(source, folder).chmod(0o755)
        yield folder


def await_ready(process: Process) -> None:
    assert process.stdout
    readable, _, _ = select.select([process.stdout], [], [], READY_SECONDS)
    assert readable, f"{process.args!r} is stuck"
    assert process.stdout.readline() == b"ready\n", f"{process.args!r} has failed"


def whole_share(stacks: list[list[str]]) -> float:
    """The share of a main thread's stacks that are named all the way to their root."""
    whole = [stack for stack in stacks if ROOTED_IN_MAIN.match(";".join(stack))]
    return len(whole) / max(len(stacks), 1)


def peak_rss_mib(proc_status: str) -> float:
    """Takes the text of /proc/PID/status."""
    peak_kib = sum_of(r"^VmHWM:\s+(\d+)", proc_status)
    assert peak_kib > 0, proc_status
    return peak_kib / 1024
