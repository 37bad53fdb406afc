"""profctl by itself: usage, time limits, and the status."""

import re
import subprocess
import time
from pathlib import Path

import pytest

from harness import PROFCTL, PROFD, run, wait_until
from service_helpers import debian_program, stopped
from view_files import write


@pytest.mark.parametrize("arguments, cause", [
    ("", "give a command"),
    ("snap", "unknown command 'snap'"),
    ("status --frobnicate", "unknown option '--frobnicate'"),
    ("status -xy", "unknown option '-x'"),
    ("snapshot --reason", "no value after '--reason'"),
    ("snapshot slow", "A reason goes after --reason"),
    ("snapshot --last soon", "such as 30s"),
    ("snapshot --last 0", "such as 30s"),
    ("snapshot --after 2h", "at most 1h"),
    ("snapshot -o - --json", "without --json"),
    ("snapshot --force", "goes with 'snapshot -o'"),
    ("status --reason x", "go with 'snapshot'"),
    ("list --prometheus", "goes with 'status'"),
    ("mark", "needs a text"),
    ("keep", "needs a snapshot"),
    ("-H , status", "needs a host"),
    ("-H -oOption=x status", "is not a host"),
    ("-H a.invalid,b.invalid snapshot -o -", "goes with one host"),
])
def test_wrong_usage_exits_2_with_the_cause(arguments, cause, tmp_path):
    done = run(PROFCTL, "--socket", tmp_path / "absent", *arguments.split(), status=2)
    assert cause in done.stderr and "--help" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("program", [PROFD, PROFCTL], ids=lambda path: path.name)
def test_help_has_examples_and_version_has_a_number(program):
    assert "\nExamples:\n  prof" in run(program, "--help").stdout
    assert re.fullmatch(rf"{program.name} \d+\.\d+\.\d+\n", run(program, "--version").stdout)
    assert "--help" in run(program, "--frobnicate", status=2).stderr


def test_an_absent_daemon_is_an_error_with_a_remedy():
    done = run(PROFCTL, "--socket", "/nonexistent", "status", status=1)
    assert "systemctl start profd" in done.stderr


def test_a_stopped_daemon_is_given_up_on(profd):
    daemon = profd()
    with stopped(daemon):
        for command in "status", "snapshot":
            assert "stopped or stuck" in daemon.ctl(command, "--timeout", "200ms", status=1).stderr
    assert daemon.status()["recording"]


def test_a_snapshot_is_replaced_only_by_force(profd, tmp_path):
    daemon = profd()
    (target := tmp_path / "out").touch()
    first = daemon.snapshot("-o", target, "--reason", "first")
    (link := tmp_path / "link").symlink_to(target)
    for path in target, link:
        assert "--force" in daemon.ctl("snapshot", "-o", path, status=1).stderr
    assert first.info()["reason"] == "first" and daemon.status()["snapshots_streamed"] == 1
    assert daemon.snapshot("-o", target, "--force", "--reason", "new").info()["reason"] == "new"


def test_a_snapshot_that_appears_meanwhile_is_not_replaced(profd, tmp_path):
    daemon = profd()
    target = tmp_path / "out"
    with stopped(daemon):
        slow = subprocess.Popen([PROFCTL, "--socket", daemon.socket, "snapshot", "-o", target],
                                stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                                stderr=subprocess.PIPE, text=True)
        # It opens its socket once it has checked the path.
        wait_until(lambda: any(fd.is_socket() for fd in Path(f"/proc/{slow.pid}/fd").iterdir()))
        first = write(target, reason="first")
    assert "is a snapshot already" in slow.communicate()[1] and slow.returncode == 1
    assert first.info()["reason"] == "first"


def test_the_status_shows_the_true_costs(profd):
    daemon = profd("Frequency=999")
    time.sleep(0.5)
    path = daemon.snapshot()
    pids = [daemon.process.pid, *daemon.children()]
    ticks = sum(int(field) for pid in pids
                for field in Path(f"/proc/{pid}/stat").read_text().split()[13:15])
    status = daemon.status()
    assert ticks * 10**7 <= status["cpu_ns"] <= status["uptime_ns"] * status["cpus"]
    rings = sum(event["ring_bytes"] * event["cpus"] for event in status["events"])
    assert status["memory_bytes"] > rings + 2**20
    text = daemon.ctl("status").stdout
    for pattern in (r"State: recording", r"History: .* of 15 min", r"Cost: .*iB of memory, [\d.]+%",
                    r"Lost: \d+ samples", f"Last: {path}", r"Rule: oom \(OOM=yes\): armed"):
        assert re.search(pattern, text), text


@pytest.mark.plain_only
def test_promtool_accepts_the_metrics(profd):
    daemon = profd()
    daemon.ctl("trigger", "unit-failed")
    up = daemon.ctl("status", "--prometheus").stdout
    daemon.stop()
    down = daemon.ctl("status", "--prometheus", status=1).stdout
    for text in up, down:
        subprocess.run([debian_program("prometheus", "usr/bin/promtool"), "check", "metrics"],
                       input=text, text=True, check=True)
    assert {"profd_recording 1", "profd_snapshots_saved_total 1",
            "profd_history_limit_seconds 900.000",
            'profd_rule_fired_total{rule="unit-failed"} 1'} <= set(up.split("\n"))
    assert down.endswith("\nprofd_recording 0\n")
