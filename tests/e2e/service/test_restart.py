"""What outlives the daemon: the descriptor store and checkpoints. systemd is a mock here."""

import array
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import pytest

from harness import PROFCTL, compile_workload, run, wait_until
from service_helpers import await_saved, background, kill, marks, saved, verify

CHECKPOINTS = "Snapshots.CheckpointSec=100ms"
# Puts the descriptors that its first argument lists at 3 and up, as systemd does.
ACTIVATE = """
import fcntl, os, sys
fds = [fcntl.fcntl(int(fd), fcntl.F_DUPFD_CLOEXEC, 100) for fd in sys.argv[1].split()]
for place, fd in enumerate(fds, 3):
    os.dup2(fd, place)
os.environ.update(LISTEN_PID=str(os.getpid()), LISTEN_FDS=str(len(fds)))
os.execv(sys.argv[2], sys.argv[2:])
"""


class Manager:
    def __init__(self, profd, folder):
        self.profd, self.folder = profd, folder
        self.notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notify.bind(f"{folder}/notify")
        self.notify.setblocking(False)
        self.control = socket.create_server(f"{folder}/control", family=socket.AF_UNIX)
        self.store, self.heard = [], []

    def start(self, *settings, watchdog_us=None, **options):
        fds = [*self.store, self.control.fileno()]
        environment = {**os.environ, "NOTIFY_SOCKET": self.notify.getsockname(),
                       "LISTEN_FDNAMES": "history:" * len(self.store) + "control"}
        if watchdog_us:
            environment["WATCHDOG_USEC"] = str(watchdog_us)
        self.listen().clear()
        daemon = self.profd(*settings, env=environment, pass_fds=fds,
                            socket=f"{self.folder}/control",
                            wrapper=(sys.executable, "-c", ACTIVATE, " ".join(map(str, fds))),
                            **options)
        self.expect("READY=1")
        return daemon

    def listen(self):
        with suppress(BlockingIOError):
            while True:
                data, ancillary, _, _ = self.notify.recvmsg(4096, socket.CMSG_SPACE(64))
                lines = data.decode().split("\n")
                self.heard += lines
                if lines[:2] == ["FDSTOREREMOVE=1", "FDNAME=history"]:
                    os.close(self.store.pop())
                if lines[:2] == ["FDSTORE=1", "FDNAME=history"]:
                    self.store += array.array("i", ancillary[0][2])
        return self.heard

    def expect(self, start):
        """Waits for a line, and forgets it and those before."""
        def find():
            return [i for i, line in enumerate(self.listen()) if line.startswith(start)]
        del self.heard[:wait_until(find)[0] + 1]


@pytest.fixture
def manager(profd):
    with tempfile.TemporaryDirectory() as folder:
        manager = Manager(profd, folder)
        with manager.notify, manager.control:
            yield manager
        for fd in manager.store:
            os.close(fd)


def checkpoints(daemon):
    return list(daemon.snapshot_dir.glob(".checkpoint-*"))


def await_checkpoint(daemon):
    """One that holds all up to now."""
    now = time.time_ns()
    wait_until(lambda: daemon.status()["checkpoint"].get("time_ns", 0) > now)


def test_the_manager_hears_of_each_step(manager, tmp_path):
    (config := tmp_path / "profd.conf").write_text("")
    daemon = manager.start(config=config)
    daemon.ctl("reload")
    for line in "RELOADING=1", "MONOTONIC_USEC=", "STATUS=Recording", "READY=1":
        manager.expect(line)
    manager.expect(f"STATUS=Recording; last snapshot {daemon.snapshot()}")
    config.write_text("junk")
    daemon.ctl("reload", status=1)
    for line in "RELOADING=1", "STATUS=Recording; not reloaded", "READY=1":
        manager.expect(line)
    daemon.stop()
    manager.expect("STOPPING=1")
    assert daemon.socket.exists(), "the socket is the manager's"


def test_a_manager_that_stops_reading_delays_nothing_and_learns_the_end(manager):
    daemon = manager.start()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as filler, suppress(BlockingIOError):
        filler.setblocking(False)
        while True:
            filler.sendto(b"FILLER=1", manager.notify.getsockname())
    for _ in range(3):
        daemon.ctl("reload")
        last = daemon.snapshot()
    manager.expect("READY=1")
    manager.expect(f"STATUS=Recording; last snapshot {last}")


def test_the_history_survives_a_kill_and_a_restart(manager, tmp_path):
    daemon = manager.start(CHECKPOINTS)
    run(compile_workload("chain.c", tmp_path / "chain"), "survivor", 400)
    await_checkpoint(daemon)
    kill(daemon)
    # A caller in between waits in the socket's backlog.
    with background(PROFCTL, "--socket", daemon.socket, "snapshot", "-o", tmp_path / "x") as early:
        daemon = manager.start(CHECKPOINTS, snapshot_dir=daemon.snapshot_dir)
        assert early.wait() == 0
    await_checkpoint(daemon)
    assert len(checkpoints(daemon)) == 1
    kill(daemon)
    daemon = manager.start(snapshot_dir=daemon.snapshot_dir)
    wait_until(lambda: not checkpoints(daemon))
    daemon.stop()
    daemon = manager.start(snapshot_dir=daemon.snapshot_dir)
    snapshot = daemon.snapshot()
    snapshot.assert_chain("survivor", "main;outer;inner;leaf.*")
    gaps = [loss for loss in snapshot.info()["losses"] if loss["cause"] == "profd was not running"]
    assert gaps and len(manager.store) == 1
    assert os.listdir(daemon.snapshot_dir) == [snapshot.path.name], "nothing had to be recovered"


def test_a_store_of_junk_is_replaced(manager):
    manager.store.append(os.memfd_create("junk"))
    os.write(manager.store[0], b"junk" * 100)
    daemon = manager.start()
    assert "is not readable" in daemon.log()
    assert [os.pread(fd, 13, 0) for fd in manager.store] == [b"profd history"]


@pytest.mark.plain_only
def test_the_watchdog_is_fed_only_while_rounds_are_stored(manager, tmp_path):
    daemon = manager.start(watchdog_us=800000)
    manager.expect("WATCHDOG=1")
    pipeline = daemon.threads()["profd-pipeline"]
    with background("strace", "-qq", "-o", tmp_path / "trace", "-e", "inject=all:delay_enter=60s",
                    "-p", pipeline, stderr=subprocess.DEVNULL):
        wait_until(lambda: manager.listen() and "the watchdog goes unfed" in daemon.log())
        manager.listen().clear()
        time.sleep(0.6)
        assert "WATCHDOG=1" not in manager.listen()
    manager.expect("WATCHDOG=1")


def test_a_checkpoint_becomes_a_snapshot_once_its_daemon_is_gone(profd, tmp_path):
    daemon = profd(CHECKPOINTS)
    run(compile_workload("chain.c", tmp_path / "chain"), "last-words", 400)
    daemon.ctl("mark", "before the end")
    await_checkpoint(daemon)
    neighbour = profd(snapshot_dir=daemon.snapshot_dir)
    neighbour.stop()
    assert saved(daemon) == [] and daemon.status()["snapshots_saved"] == 0
    kill(daemon)

    successor = profd(snapshot_dir=daemon.snapshot_dir)
    snapshot = await_saved(successor)
    verify(snapshot)
    snapshot.assert_chain("last-words", "main;outer;inner;leaf.*")
    info = snapshot.info()
    assert "recovered from a checkpoint" in info["reason"] and info["pause_us"] == 0
    assert marks(snapshot) == ["before the end"] and checkpoints(daemon) == []


def test_a_clean_stop_or_a_reload_removes_the_checkpoint(profd, tmp_path):
    (config := tmp_path / "profd.conf").write_text("[Snapshots]\nCheckpointSec=100ms\n")
    stopping, reloading = profd(CHECKPOINTS), profd(config=config)
    wait_until(lambda: checkpoints(stopping) and checkpoints(reloading))
    stopping.stop()
    assert os.listdir(stopping.snapshot_dir) == []
    config.write_text("")
    reloading.ctl("reload")
    wait_until(lambda: os.listdir(reloading.snapshot_dir) == [])
    assert reloading.snapshot().info()["reason"] == "requested"
