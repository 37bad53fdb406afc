"""Whatever hangs, a snapshot is still made at once. test_restart.py has a manager that hangs."""

import os
import re
import select
import signal
import subprocess
from contextlib import ExitStack, suppress

import pytest

from harness import PROFD, read_threads, wait_until
from service_helpers import (PRIVATE_MOUNTS, call, connect, hung, message, receive, saved, tampered,
                             verify)

SMALL = ("Frequency=1", "Waits=no")


def await_jobs(daemon, count=1):
    wait_until(lambda: sum(name == "profd-job\n" for _, name
                           in read_threads(daemon.process.pid, "comm")) >= count)


def has_answer(connection):
    return bool(select.select([connection], [], [], 0)[0])


@pytest.fixture
def full_pipe(tmp_path):
    """The path of a pipe that takes no more, and its reading end."""
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as reader:
        with suppress(BlockingIOError):
            while True:
                os.write(reader.fileno(), b"\n" * 4096)
        yield path, reader


def logging_to(path):
    return ("sh", "-c", f'exec "$@" 2>{path}', "sh")


def test_a_log_that_nobody_reads_loses_lines_and_says_how_many(profd, full_pipe):
    path, reader = full_pipe
    daemon = profd(*SMALL, "Trigger slow.External=yes", wrapper=logging_to(path))
    verify(daemon.ctl("trigger", "slow").stdout.strip())
    for _ in range(100):
        assert "error" not in call(daemon, "Snapshot", reason="x" * 1024, stream=True)
    dropped = daemon.status()["log_lines_dropped"]
    assert dropped > 0

    log = bytearray()

    def read_on():
        log.extend(reader.read() or b"")
        return log.count(b"handed a snapshot") + dropped == 100 and b"were dropped" in log
    wait_until(read_on)
    assert b"rule slow: reported" in log
    assert re.findall(rb"did not take (\d+) lines", log) == [b"%d" % dropped]


def test_a_log_that_nobody_reads_holds_up_neither_a_stop_nor_a_failed_start(profd, full_pipe):
    path, _ = full_pipe
    daemon = profd(*SMALL, wrapper=logging_to(path))
    daemon.process.terminate()
    assert daemon.process.wait(30) == 0
    failed = subprocess.run([*logging_to(path), PROFD, "--config", path.with_name("missing")],
                            timeout=30)
    assert failed.returncode == 1


def test_a_reload_from_a_hung_path_is_given_up(profd, tmp_path):
    (folder := tmp_path / "etc").mkdir()
    (config := folder / "profd.conf").write_text("")
    daemon = profd(*SMALL, config=config, wrapper=PRIVATE_MOUNTS)
    with hung(daemon, folder), connect(daemon) as reloading:
        reloading.sendall(message("Reload"))
        await_jobs(daemon)
        verify(daemon.snapshot())
        assert not has_answer(reloading)
        assert f"{config} has not answered" in receive(reloading)["parameters"]["message"]
    config.write_text("[Recorder]\nHistory=1min\n")
    daemon.ctl("reload")
    assert daemon.status()["history_limit_ns"] == 60 * 10**9


@pytest.mark.plain_only  # The leak checker waits for every thread.
def test_a_reload_from_a_hung_path_does_not_hold_up_a_stop(profd, tmp_path):
    (folder := tmp_path / "etc").mkdir()
    (folder / "profd.conf").write_text("")
    daemon = profd(*SMALL, config=folder / "profd.conf", wrapper=PRIVATE_MOUNTS)
    with hung(daemon, folder):
        daemon.process.send_signal(signal.SIGHUP)
        await_jobs(daemon)
        daemon.stop()
        assert re.search("not reloaded.*profd is stopping", daemon.log())


def test_keep_on_a_hung_path_holds_up_neither_retention_nor_other_calls(profd, tmp_path):
    daemon = profd(*SMALL, "Snapshots.MaxUse=100K", wrapper=PRIVATE_MOUNTS)
    old = daemon.snapshot().path
    os.truncate(old, 100 * 1024)
    os.utime(old, (0, 0))
    (folder := tmp_path / "away").mkdir()
    with hung(daemon, folder), ExitStack() as stack:
        callers = [stack.enter_context(connect(daemon)) for _ in range(16)]
        for caller in callers:
            caller.sendall(message("Keep", file=str(folder / "deeper" / old.name)))
        await_jobs(daemon, 16)
        (daemon.snapshot_dir / "note").touch()
        daemon.ctl("keep", daemon.snapshot())
        assert [entry["kept"] for entry in saved(daemon)] == [True] and not old.exists()
        assert not any(map(has_answer, callers))


def test_a_hook_on_a_hung_path_is_killed(profd, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    daemon = profd(*SMALL, f"Snapshots.OnSnapshot={folder}/hook",
                   "Snapshots.OnSnapshotTimeoutSec=200ms", wrapper=PRIVATE_MOUNTS)
    with hung(daemon, folder):
        verify(daemon.snapshot(), daemon.snapshot())
        wait_until(lambda: daemon.log().count("was killed after") == 2)


@pytest.mark.plain_only
def test_a_hook_that_is_stuck_before_its_exec_holds_up_no_snapshot(profd, tmp_path):
    daemon = profd(*SMALL, "Snapshots.OnSnapshot=/bin/false")
    with tampered(daemon, tmp_path, "execve", "delay_enter=600s"):
        daemon.snapshot()
        wait_until(lambda: "execve" in (tmp_path / "trace").read_text())
        verify(daemon.snapshot())
        assert daemon.status()["hooks_failed"] == 0
    wait_until(lambda: daemon.status()["hooks_failed"] == 2)


def test_a_name_service_that_hangs_does_not_stop_the_start(profd, tmp_path):
    os.mkfifo(groups := tmp_path / "group")
    script = f'mount --bind {groups} /etc/group; exec "$@"'
    daemon = profd(*SMALL, wrapper=(*PRIVATE_MOUNTS, "sh", "-ec", script, "sh"))
    verify(daemon.snapshot())
    wait_until(lambda: "can't look up the group profd" in daemon.log())
