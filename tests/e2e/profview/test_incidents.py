"""Real incidents, staged in a minute of steady load and recorded by the daemon.

One recording serves all the tests. Each looks at the steady processes and one incident, so that
neither the other incidents nor the rest of the machine's work can come first.
"""

import contextlib
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import Daemon, compile_workload, run, wait_until
from view_files import MS, view, view_json

pytestmark = pytest.mark.plain_only

STEADY = "view-steady,view-redis"
LUA = "local t = {} for i = 1, ARGV[1] do t[i % 1000] = tostring(i) end return 7"
SET = b"SET key:%d value\r\n"


def keep_busy(paths, stop):
    """Bursts of commands at uneven intervals, which keep each server about a tenth busy."""
    pause = random.Random(1).uniform
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in paths]
        for client, path in zip(clients, paths):
            client.connect(str(path))
            client.sendall(b"CLIENT REPLY OFF\r\n")
        commands = b"".join(SET % i for i in range(2000))
        while not stop.wait(pause(0, 0.04)):
            for client in clients:
                client.sendall(commands)


def stage(folder, stack):
    def program(name, *arguments, source=folder / "workload"):
        shutil.copy(source, folder / name)
        return [folder / name, *arguments]

    def start(command):
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL,
                                                       cwd=folder))
        stack.callback(process.kill)
        return process

    compile_workload("view_incident.c", folder / "workload")
    start(program("view-steady", "steady"))
    reader = start(program("view-reader", "steady"))
    sockets = [folder / name for name in ("view-redis.s", "view-lua.s")]
    for path in sockets:
        redis = start(program(path.stem, "--port", "0", "--unixsocket", path.name, "--save", "",
                              source=os.path.realpath(shutil.which("redis-server"))))
        wait_until(path.exists)

    def run_lua(turns):
        """Returns the CPU time that it took."""
        usage = Path(f"/proc/{redis.pid}/schedstat")
        before = int(usage.read_text().split()[0])
        assert run("redis-cli", "-s", sockets[1], "eval", LUA, 0, turns).stdout == "7\n"
        return int(usage.read_text().split()[0]) - before

    turns = 500_000 * 317 * MS // run_lua(500_000)
    stop = threading.Event()
    clients = threading.Thread(target=keep_busy, args=(sockets, stop))
    clients.start()
    stack.callback(clients.join)
    stack.callback(stop.set)

    def read_zeros():
        reader.send_signal(signal.SIGUSR1)
        time.sleep(8)

    return {"view-lua": lambda: run_lua(turns),
            "view-hog": lambda: run(*program("view-hog", "hog")),
            "view-forks": lambda: run(*program("view-forks", "forks")),
            "view-reader": read_zeros,
            "view-stall": lambda: run(*program("view-stall", "stall", folder / "lock"))}


@pytest.fixture(scope="module")
def minute(tmp_path_factory):
    folder = tmp_path_factory.mktemp("minute")
    spans = {}
    with contextlib.ExitStack() as stack:
        incidents = stage(folder, stack)
        daemon = Daemon(folder / "profd")
        stack.callback(daemon.stop)
        began = time.monotonic()
        for turn, (name, cause) in enumerate(incidents.items(), 1):
            time.sleep(max(began + 11 * turn - time.monotonic(), 0))
            start = time.time_ns()
            cause()
            spans[name] = (start, time.time_ns())
        time.sleep(max(began + 60 - time.monotonic(), 0))
        return SimpleNamespace(file=daemon.snapshot(), spans=spans)


def first_change(minute, name):
    change = view_json("--process", f"{STEADY},{name}", minute.file)["changes"][0]
    start, end = minute.spans[name]
    assert change["process"] == name
    assert start - 200 * MS <= change["start_ns"] < change["end_ns"] <= end + 200 * MS
    return change


def test_a_lua_stall_in_a_busy_redis_comes_first(minute):
    assert "evalGenericCommand" in first_change(minute, "view-lua")["stack"]
    assert "evalGenericCommand" in view("--process", "view-lua", minute.file)


def test_a_short_lived_hog_comes_first(minute):
    assert first_change(minute, "view-hog")["stack"][-2:] == ["main", "rebuild_cache"]


def test_a_fork_storm_comes_first(minute):
    change = first_change(minute, "view-forks")
    assert change["pids"] > 3 and change["kernel_share"] > 0.5


def test_a_kernel_heavy_loop_in_a_steady_process_comes_first(minute):
    change = first_change(minute, "view-reader")
    assert "read_zeros" in change["stack"] and change["kernel_share"] > 0.8


def test_a_wait_for_a_file_lock_is_the_first_stall(minute):
    stall = view_json("--process", f"{STEADY},view-stall", minute.file)["stalls"][0]
    assert (stall["comm"], stall["cause"]) == ("view-stall", "file lock")
    assert stall["duration_ns"] > 100 * MS and "wait_for_lock" in stall["stack"]


def test_the_steady_load_alone_raises_nothing(minute):
    assert view_json("--process", STEADY, minute.file)["samples"] > 200
    assert "Nothing stands out" in view("--process", STEADY, minute.file)
