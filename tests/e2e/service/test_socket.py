"""The control socket: its interface, and clients that are many, slow or broken."""

import os
import random
import re
import resource
import shutil
import signal
import socket
import sys
from contextlib import ExitStack, suppress

import pytest

from harness import PROFCTL, PROFD, ROOT, Snapshot, need_root, run, wait_until
from service_helpers import (NOBODY, await_saved, call, connect, marks, message, receive, rule,
                             stopped, verify)


def descriptors(daemon):
    """Its sockets. The files that it holds come and go with the machine's processes."""
    folder = f"/proc/{daemon.process.pid}/fd/"
    count = 0
    for name in os.listdir(folder):
        with suppress(FileNotFoundError):
            count += os.readlink(folder + name).startswith("socket:")
    return count


def test_a_hundred_triggers_at_once_each_get_a_file_with_their_reason(profd):
    daemon = profd()
    with ExitStack() as stack:
        with stopped(daemon):
            connections = [stack.enter_context(connect(daemon)) for _ in range(100)]
            for i, connection in enumerate(connections):
                connection.sendall(message("Snapshot", reason=f"caller {i}"))
        paths = [receive(connection)["parameters"]["path"] for connection in connections]
    verify(*set(paths))
    reasons = {path: Snapshot(path).info()["reason"].split("; ") for path in set(paths)}
    assert all(f"caller {i}" in reasons[path] for i, path in enumerate(paths))
    assert {str(path) for path in daemon.snapshot_dir.iterdir()} == set(paths)


def test_junk_gets_an_error_and_does_no_harm(profd):
    daemon = profd()
    noise = random.Random(1)
    for junk in [b"", b"GET / HTTP/1.1\r\n\r\n", b"[]", b"{", b"{}", b'{"method":5}', b"[" * 9999,
                 b'{"method":"\xff"}', b"x" * 70000, *(noise.randbytes(300) for _ in range(50))]:
        with connect(daemon) as connection:
            connection.sendall(junk + b"\0")
            assert "error" in receive(connection), junk
    with connect(daemon) as connection, pytest.raises(ConnectionError):
        connection.sendall(b"x" * (64 << 20))
    assert daemon.status()["snapshots_saved"] == 0


def test_wrong_calls_get_the_errors_that_varlink_defines(profd):
    daemon = profd()
    for method, parameters in [("Snapshot", {"reason": 5}), ("Snapshot", {"last_ns": -1}),
                               ("Snapshot", {"last_ns": "1"}), ("Snapshot", {"after_ns": 1 << 62}),
                               ("Snapshot", {"reson": "typo"}), ("Mark", {"text": "a\0b"}),
                               ("Mark", {"text": None}), ("Status", {"all": True})]:
        assert call(daemon, method, **parameters) == {
            "error": "org.varlink.service.InvalidParameter",
            "parameters": {"parameter": next(iter(parameters))}}
    assert call(daemon, "Explode")["error"] == "org.varlink.service.MethodNotFound"
    assert call(daemon, "com.example.Get")["error"] == "org.varlink.service.InterfaceNotFound"
    assert "1024 bytes" in daemon.ctl("snapshot", "--reason", "x" * 1025, status=1).stderr
    assert "64 KiB" in daemon.ctl("mark", "x" * 70000, status=1).stderr


def test_slow_half_closing_and_vanishing_clients(profd):
    daemon = profd()
    before = descriptors(daemon)
    with connect(daemon) as slow, connect(daemon) as deaf, connect(daemon) as half:
        deaf.sendall(message("Status") * 1000)
        for byte in message("Mark", text="slow"):
            slow.sendall(bytes([byte]))
        assert "time_ns" in receive(slow)["parameters"]
        half.sendall(message("Mark", text="half") + message("Snapshot"))
        half.shutdown(socket.SHUT_WR)
        assert "time_ns" in receive(half)["parameters"]
        assert marks(Snapshot(receive(half)["parameters"]["path"])) == ["slow", "half"]
        assert receive(half) is None
    for request in message("Status")[:10], message("Snapshot", stream=True), message("List"):
        with connect(daemon) as gone:
            gone.sendall(request)
    with stopped(daemon), connect(daemon) as gone:
        gone.sendall(message("Snapshot", oneway=True, reason="gone", after_ns=10**8) +
                     message("Snapshot", oneway=True, reason="gone too", after_ns=10**8))
    wait_until(lambda: daemon.status().get("last_snapshot", {}).get("reason", "").endswith("too"))
    wait_until(lambda: descriptors(daemon) <= before)


def test_idle_clients_do_not_use_up_the_descriptors(profd):
    daemon = profd(wrapper=("prlimit", f"--nofile={256 + 8 * os.cpu_count()}"))
    with ExitStack() as stack:
        for _ in range(600):
            stack.enter_context(connect(daemon))
        verify(daemon.snapshot())


def test_at_the_descriptor_limit_a_client_waits_and_is_served_later(profd):
    daemon = profd()
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    with connect(daemon) as early:
        early.sendall(message("Mark", text="kept"))
        receive(early)
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        with connect(daemon) as late:
            late.sendall(message("Snapshot"))
            early.sendall(message("Snapshot"))
            assert "Too many open files" in receive(early)["parameters"]["message"]
            resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
            assert marks(Snapshot(receive(late)["parameters"]["path"])) == ["kept"]


def test_another_user_is_refused(profd):
    daemon = profd()
    daemon.socket.parent.chmod(0o755)
    program = shutil.copy(PROFCTL, daemon.socket.parent)
    error = run(program, "--socket", daemon.socket, "snapshot", user=NOBODY, group=NOBODY,
                extra_groups=[], status=1).stderr
    assert "Permission denied" in error and "group profd" in error
    assert daemon.socket.stat().st_mode & 0o777 == 0o660
    assert daemon.snapshot().path.stat().st_mode & 0o777 == 0o640


def test_missing_privilege_names_the_capability(tmp_path):
    need_root()
    error = run("setpriv", "--bounding-set=-all", "--inh-caps=-all", PROFD, "--config", "/dev/null",
                "--socket", tmp_path / "s", "--snapshot-dir", tmp_path, status=1).stderr
    assert re.search(r"CAP_(PERFMON|SYS_ADMIN|IPC_LOCK)", error) and "kernel.perf_event_" in error


def test_a_socket_is_never_taken_from_a_running_daemon(profd, tmp_path):
    daemon = profd()
    for path, cause in (daemon.socket, "another profd"), (daemon.log_path, "not a socket"):
        assert cause in run(PROFD, "--config", "/dev/null", "--socket", path, "--snapshot-dir",
                            tmp_path, status=1).stderr
    assert daemon.status()["pid"] == daemon.process.pid


def test_the_signal_takes_a_snapshot_even_if_a_stop_follows(profd):
    daemon = profd()
    with connect(daemon) as delayed:
        delayed.sendall(message("Snapshot", reason="delayed", after_ns=600 * 10**9))
        daemon.process.send_signal(signal.SIGUSR2)
        assert await_saved(daemon).info()["reason"] == "SIGUSR2"
        daemon.stop()
        verify(receive(delayed)["parameters"]["path"])


def members(value):
    if isinstance(value, dict):
        return set(value).union(*map(members, value.values()))
    return set().union(*map(members, value)) if isinstance(value, list) else set()


def test_introspection_describes_the_replies(profd, tmp_path):
    daemon = profd("Snapshots.CheckpointSec=1h")
    for name in call(daemon, "org.varlink.service.GetInfo")["parameters"]["interfaces"]:
        text = call(daemon, "org.varlink.service.GetInterfaceDescription",
                    interface=name)["parameters"]["description"]
        assert text == (ROOT / f"daemon/control/{name}.varlink").read_text()
        (tmp_path / f"{name}.varlink").write_text(text)
        run("varlink-go-interface-generator", tmp_path / f"{name}.varlink")
    replies = [call(daemon, "Trigger", rule="unit-failed")["parameters"], daemon.status(),
               call(daemon, "List")["parameters"]]
    assert members(replies) <= set(re.findall(r"(\w+): ", text))
    for method in re.findall(r"^method (\w+)", text, re.M):
        assert call(daemon, method, junk=1)["error"].endswith("InvalidParameter")


def test_the_example_service_reports_its_slow_request(profd):
    daemon = profd("Trigger slow-request.After=0", config=ROOT / "conf/examples/service.conf")
    example = [sys.executable, ROOT / "conf/examples/slow_request.py"]
    run(*example, env={"PROFD_SOCKET": daemon.socket})
    assert re.fullmatch(r"rule slow-request: POST /checkout took \d+\.\d\d s",
                        await_saved(daemon).info()["reason"])
    assert rule(daemon, "slow-request")["held_back"] == 0
    run(*example, env={"PROFD_SOCKET": daemon.socket.parent / "absent"})
