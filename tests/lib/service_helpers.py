"""What the tests of the daemon's service side share."""

import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness import PROFD, TOOLS, Snapshot, conda_program, profview, read_proc, run, wait_until

NOBODY = 65534


def connect(daemon):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(30)
    connection.connect(str(daemon.socket))
    return connection


def message(method, oneway=False, **parameters):
    method = method if "." in method else "io.profd." + method
    request = {"method": method, "parameters": parameters, "oneway": oneway}
    return json.dumps(request).encode() + b"\0"


def receive(connection):
    """The next message, or None if the daemon has hung up."""
    data = b""
    while not data.endswith(b"\0"):
        if not (ahead := connection.recv(1 << 16, socket.MSG_PEEK)):
            return None
        data += connection.recv(ahead.find(b"\0") + 1 or len(ahead))
    return json.loads(data[:-1])


def call(daemon, method, **parameters):
    with connect(daemon) as connection:
        connection.sendall(message(method, **parameters))
        return receive(connection)


def saved(daemon):
    return json.loads(daemon.ctl("list", "--json").stdout)["snapshots"]


def await_saved(daemon, count=1):
    wait_until(lambda: daemon.status()["snapshots_saved"] >= count)
    return Snapshot(daemon.status()["last_snapshot"]["path"])


def rule(daemon, name):
    return next(entry for entry in daemon.status()["rules"] if entry["name"] == name)


def marks(snapshot):
    return [mark["text"] for mark in snapshot.info()["marks"]]


def verify(*paths):
    profview("verify", *paths)


def kill(daemon):
    daemon.process.kill()
    daemon.process.wait()


@contextmanager
def stopped(daemon):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


@contextmanager
def background(*command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def check_config(*arguments, status=0):
    return run(PROFD, "--check-config", *arguments, status=status)


def in_mounts_of(daemon, *command, **options):
    """For a daemon that was started with wrapper=PRIVATE_MOUNTS."""
    assert os.readlink(f"/proc/{daemon.process.pid}/ns/mnt") != os.readlink("/proc/self/ns/mnt")
    return run("nsenter", "--mount", "--target", daemon.process.pid, *command, **options).stdout


PRIVATE_MOUNTS = ("unshare", "--mount", "--propagation", "private")


@contextmanager
def hung(daemon, folder):
    """In the daemon's private mounts, FOLDER is a FUSE mount whose server never answers."""
    with open("/dev/fuse", "r+b", buffering=0) as server:
        in_mounts_of(daemon, "mount", "-ict", "fuse", "-o",
                     f"fd={server.fileno()},rootmode=40000,user_id=0,group_id=0", "hung", folder,
                     pass_fds=[server.fileno()])
        yield
    if daemon.process.poll() is None:
        in_mounts_of(daemon, "umount", "-icl", folder)


@contextmanager
def tampered(daemon, tmp_path, syscall, injection):
    """Has strace do something to the daemon's calls of SYSCALL, and to its new children's."""
    with background("strace", "-f", "-qq", "-o", tmp_path / "trace", "-e", f"trace={syscall}", "-e",
                    f"inject={syscall}:{injection}", "-p", daemon.process.pid) as strace:
        wait_until(lambda: "TracerPid:\t0" not in read_proc(daemon.process.pid, "status"))
        yield strace


def debian_program(package, path):
    """Unpacked and not installed, because installing these packages would start their servers."""
    if Path("/", path).exists():
        return Path("/", path)
    if not (TOOLS / path).exists():
        TOOLS.mkdir(exist_ok=True)
        if run("apt-get", "download", package, cwd=TOOLS, status=None).returncode != 0:
            run("apt-get", "update", timeout=600)
            run("apt-get", "download", package, cwd=TOOLS, timeout=600)
        archive, = TOOLS.glob(f"{package}_*.deb")
        run("dpkg-deb", "--extract", archive, TOOLS)
        archive.unlink()
    return TOOLS / path


def s3_server_program():
    """An rclone that has `serve s3`, which Debian 12's lacks."""
    return conda_program("rclone", "rclone")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def await_port(port):
    def is_open():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0
    wait_until(is_open)
