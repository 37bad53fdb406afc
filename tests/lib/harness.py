"""Runs the built programs as a user would."""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PROFD_BUILD", "build")
SANITIZED = BUILD.name.endswith("san")
PROFD = BUILD / "daemon/profd"
PROFCTL = BUILD / "client/profctl"
PROFVIEW = BUILD / "client/profview"
WORKLOADS = ROOT / "tests/workloads"
TOOLS = ROOT / "build-tools"


def run(*command, status=0, timeout=120, **options):
    """Runs a command and requires its exit status, unless that is None."""
    done = subprocess.run([str(word) for word in command], capture_output=True, timeout=timeout,
                          encoding="utf-8", errors="surrogateescape", **options)
    assert status is None or done.returncode == status, (command, done.returncode, done.stderr)
    return done


def need_root():
    if os.geteuid() != 0:
        pytest.skip("recording needs root")


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def read_proc(pid, name):
    """Empty if the process or thread is gone, which it can be at any moment."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def read_threads(pid, name):
    return [(int(tid), read_proc(pid, f"task/{tid}/{name}"))
            for tid in os.listdir(f"/proc/{pid}/task")]


def compile_workload(source, output, *flags, compiler="gcc"):
    """Builds tests/workloads/SOURCE without frame pointers, unless FLAGS say otherwise."""
    run(compiler, "-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-pthread",
        "-D_GNU_SOURCE", "-o", output, WORKLOADS / source, *flags)
    return output


def conda_program(package, name):
    """A program that is newer than Debian 12's. Each version of PACKAGE is fetched once."""
    need_root()
    prefix = TOOLS / "conda" / package.replace("=", "-")
    program = prefix / "bin" / name
    if not program.exists():
        if not shutil.which("micromamba"):
            pytest.skip(f"{package} comes from conda-forge, which needs micromamba")
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package, timeout=600)
    return program


def profview(*arguments, **options):
    return run(PROFVIEW, *arguments, **options).stdout


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def assert_chain(stacks, pattern, share=0.9, least=20):
    """Most of the folded stacks end in PATTERN, apart from kernel frames."""
    chain = re.compile(rf"(^|;){pattern}(;[^;]+_\[k\])*$")
    matched = sum(count for stack, count in stacks.items() if chain.search(stack))
    assert stacks.total() >= least, stacks
    assert matched >= share * stacks.total(), (matched, stacks.total(), stacks.most_common(5))


class Snapshot(os.PathLike):
    def __init__(self, path):
        self.path = Path(path)

    def __fspath__(self):
        return str(self.path)

    __str__ = __fspath__

    def info(self):
        return json.loads(profview("info", "--json", self))

    def samples(self, comm=None):
        samples = json_lines(profview("script", "--json", self))
        return [sample for sample in samples if comm in (None, sample["comm"])]

    def folded(self, comm=None):
        stacks = Counter()
        for line in profview("export", "--format", "folded", self).split("\n")[:-1]:
            stack, count = line.rsplit(" ", 1)
            if comm in (None, stack.split(";")[0]):
                stacks[stack] += int(count)
        return stacks

    def assert_chain(self, comm, pattern, share=0.9, least=20):
        assert_chain(self.folded(comm), pattern, share, least)


class Daemon:
    """A profd of its own. A setting is "Key=VALUE" under [Recorder], or "Section.Key=VALUE"."""

    def __init__(self, directory, *settings, config="/dev/null", wrapper=(), socket=None,
                 snapshot_dir=None, **options):
        need_root()
        directory.mkdir(exist_ok=True)
        # A test's own folder can be too long for a socket address.
        self.socket_dir = Path(tempfile.mkdtemp(prefix="profd-"))
        self.socket = Path(socket or self.socket_dir / "control")
        self.snapshot_dir = snapshot_dir or directory / "snapshots"
        self.snapshot_dir.mkdir(exist_ok=True)
        self.log_path = directory / "log"
        command = [*wrapper, PROFD, "--config", config, "--socket", self.socket,
                   "--snapshot-dir", self.snapshot_dir]
        for setting in settings:
            section = "" if "." in setting.split("=")[0] else "Recorder."
            command += ["--set", section + setting]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        wait_until(self._is_recording)

    def _is_recording(self):
        assert self.process.poll() is None, self.log()
        return self.ctl("status", status=None).returncode == 0

    def log(self):
        return self.log_path.read_text(errors="replace")

    def ctl(self, *arguments, **options):
        return run(PROFCTL, "--socket", self.socket, *arguments, **options)

    def status(self):
        return json.loads(self.ctl("status", "--json").stdout)

    def snapshot(self, *arguments):
        return Snapshot(self.ctl("snapshot", *arguments).stdout.rstrip("\n"))

    def threads(self):
        """Thread ids by name."""
        return {name.strip(): tid for tid, name in read_threads(self.process.pid, "comm")}

    def children(self):
        return [int(pid) for _, pids in read_threads(self.process.pid, "children")
                for pid in pids.split()]

    def stop(self):
        """Requires a clean exit, unless the test has ended the daemon and waited for it."""
        shutil.rmtree(self.socket_dir, ignore_errors=True)
        if self.process.returncode is None:
            self.process.terminate()
            try:
                assert self.process.wait(30) == 0, self.log()
            finally:
                self.process.kill()
        assert "Sanitizer" not in self.log() and "runtime error" not in self.log(), self.log()
