"""Starts recorders and workloads, and reads what they cost."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PROFD_BUILD", "build")
PROFVIEW = BUILD / "client/profview"
MIB = 1 << 20
STOP_SECONDS = 5

Word = str | Path
Process = subprocess.Popen[bytes]


def run(*command: Word) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True,
                          errors="replace").stdout


def measure(*command: Word) -> tuple[float, float]:
    """A command's seconds and peak MiB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def show(what: str, figure: str) -> None:
    print(f"  {what:<46} {figure}", flush=True)


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="profd-bench-", dir="/var/tmp",
                                     ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def running(command: Sequence[Word], folder: Word = "/",
            ending: signal.Signals = signal.SIGKILL) -> Iterator[Process]:
    """The command and all its children get that signal afterwards."""
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, ending)


@contextmanager
def background(*command: Word) -> Iterator[Process]:
    with scratch() as folder, running(command, folder, signal.SIGTERM) as process:
        yield process


def workload(name: str) -> Path:
    return ROOT / f"tests/bench/workloads/{name}.sh"


def build_workload(source: Path, folder: Path) -> Path:
    program = folder / source.stem
    run("gcc", "-O2", "-pthread", "-D_GNU_SOURCE", "-fno-optimize-sibling-calls", "-o", program,
        source)
    return program


def stacks_of(snapshot: Path, comm: str) -> list[list[str]]:
    lines = run(PROFVIEW, "script", "--json", "--comm", comm, snapshot).splitlines()
    return [json.loads(line)["stack"] for line in lines]


def info(snapshot: Path) -> Any:
    return json.loads(run(PROFVIEW, "info", "--json", snapshot))


def sum_of(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text, re.MULTILINE)))


def process_seconds(pid: int) -> float:
    # The id of a process's CPU clock, as clock_getcpuclockid makes it.
    return time.clock_gettime(~pid << 3 | 2)


def process_bytes(pid: int) -> int:
    """Anonymous and shared memory, rings and BPF maps."""
    process = Path(f"/proc/{pid}")
    total = 1024 * sum_of(r"^Pss_(?:Anon|Shmem): +(\d+)", (process / "smaps_rollup").read_text())
    for start, end in re.findall(r"^(\w+)-(\w+) .*\[perf_event]$", (process / "maps").read_text(),
                                 re.MULTILINE):
        total += int(end, 16) - int(start, 16)
    for fd in (process / "fd").iterdir():
        with suppress(FileNotFoundError):
            if "profd-history" in str(fd.readlink()):
                total += fd.stat().st_blocks * 512
            elif "bpf-map" in str(fd.readlink()):
                total += sum_of(r"^memlock:\s+(\d+)", (process / "fdinfo" / fd.name).read_text())
    return total


@dataclass
class Profd:
    pid: int
    socket: Path
    start_seconds: float = 0

    def ctl(self, *arguments: str) -> str:
        return run(BUILD / "client/profctl", "--socket", self.socket, *arguments)

    def status(self) -> Any:
        return json.loads(self.ctl("status", "--json"))

    def snapshot(self) -> tuple[Path, float]:
        start = time.perf_counter()
        return Path(self.ctl("snapshot").rstrip("\n")), time.perf_counter() - start

    def pids(self) -> list[int]:
        pids = [self.pid]
        for path in Path(f"/proc/{self.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                pids += map(int, path.read_text().split())
        return pids

    def cpu_seconds(self) -> float:
        return sum(map(process_seconds, self.pids()))

    def resolver_seconds(self) -> float:
        return sum(map(process_seconds, self.pids()[1:]))

    def machine_share(self, seconds: float) -> float:
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds / (os.cpu_count() or 1)

    def mebibytes(self) -> float:
        return sum(map(process_bytes, self.pids())) / MIB


@contextmanager
def profd(*settings: str, config: Word = "/dev/null",
          wrapper: Sequence[str] = ()) -> Iterator[Profd]:
    with scratch() as folder:
        command: list[Word] = [*wrapper, BUILD / "daemon/profd", "--config", config, "--socket",
                               folder / "control", "--snapshot-dir", folder]
        command += [word for setting in settings for word in ("--set", f"Recorder.{setting}")]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            daemon = Profd(process.pid, folder / "control")
            try:
                while not daemon.start_seconds:
                    assert process.poll() is None, f"{command} failed"
                    with suppress(subprocess.CalledProcessError):
                        daemon.status()
                        daemon.start_seconds = time.perf_counter() - start
                yield daemon
            finally:
                process.terminate()
                # One that a workload has swamped can take minutes to stop.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_SECONDS)
                process.kill()


@dataclass
class Perf:
    process: subprocess.Popen[str]

    def snapshot(self) -> tuple[Path, float]:
        assert self.process.stderr
        start = time.perf_counter()
        self.process.send_signal(signal.SIGUSR2)
        line = next(line for line in self.process.stderr if "Dump " in line)
        return Path(line.split("Dump ")[1].split()[0]), time.perf_counter() - start


@contextmanager
def perf() -> Iterator[Perf]:
    options = "-a --overwrite --switch-output -k mono -B -N -F 999 --call-graph dwarf -m 64M"
    with scratch() as folder, subprocess.Popen(
            ["perf", "record", *options.split(), "-o", str(folder / "perf.data")],
            stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Perf(process)
        finally:
            process.kill()
