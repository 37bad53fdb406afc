"""profctl -H against a real sshd, and the upload unit's command against a real S3 server."""

import os
import re
import shlex
import socket
import subprocess
from string import Template

import pytest

from harness import PROFCTL, ROOT, Snapshot, json_lines, need_root, run
from service_helpers import (PRIVATE_MOUNTS, await_port, background, debian_program, free_port,
                             marks, s3_server_program, verify)


class Fleet:
    """One sshd on loopback. Each host is an alias whose /run/profd has its daemon's socket."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        for key in "host_key", "user_key":
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "passwd").write_text(f"root:x:0:0::{folder}:/bin/sh\n"
                                       "sshd:x:99:99::/run/sshd:/bin/false\n")
        (folder / "shadow").write_text("root:*:1::::::\n")
        self.script("login", f"""exec unshare --mount sh -ec '
            mount --bind "$SOCKET_FOLDER" /run/profd
            PATH={PROFCTL.parent}:$PATH exec sh -c "$SSH_ORIGINAL_COMMAND"'""")
        self.script("ssh", f'exec /usr/bin/ssh -F {folder}/ssh_config "$@"')
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host_key\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nStrictModes no\nPasswordAuthentication no\n"
            f"AcceptEnv SOCKET_FOLDER\nForceCommand {folder}/login\n")
        (folder / "ssh_config").write_text(
            f"HostName 127.0.0.1\nPort {self.port}\nIdentityFile {folder}/user_key\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
            "IdentityAgent none\nKexAlgorithms curve25519-sha256\n")

    def script(self, name, body):
        (self.folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / name).chmod(0o755)

    def serve(self):
        sshd = debian_program("openssh-server", "usr/sbin/sshd")
        return background(*PRIVATE_MOUNTS, "sh", "-ec", f"""
            mount -t tmpfs none /run; mkdir /run/sshd /run/profd
            mount --bind {self.folder}/passwd /etc/passwd
            mount --bind {self.folder}/shadow /etc/shadow
            exec {sshd} -Def {self.folder}/sshd_config""")

    def add(self, name, socket_folder):
        with (self.folder / "ssh_config").open("a") as config:
            config.write(f"Host {name}\nSetEnv SOCKET_FOLDER={socket_folder}\n")

    def ctl(self, *arguments, **options):
        return run(PROFCTL, *arguments, **options,
                   env={**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}"})


@pytest.fixture
def fleet(tmp_path):
    need_root()
    fleet = Fleet(tmp_path)
    with fleet.serve():
        await_port(fleet.port)
        yield fleet


def test_one_host_behaves_like_the_local_one(fleet, profd, tmp_path):
    daemon = profd()
    fleet.add("web", daemon.socket.parent)
    text = "it's $(not) `a` command; \"really\""
    fleet.ctl("-H", f"root@web:{fleet.port}", "mark", text)
    remote = fleet.ctl("-H", "web", "snapshot", "--reason", text).stdout.rstrip("\n")
    assert os.path.dirname(remote) == str(daemon.snapshot_dir)
    (daemon.socket.parent / "o'dd name").symlink_to("control")
    fleet.ctl("-H", "web", "--socket", "/run/profd/o'dd name", "snapshot", "-o", tmp_path / "here")
    again = fleet.ctl("-H", "web", "snapshot", "-o", tmp_path / "here", status=1)
    assert "is a snapshot already" in again.stderr
    assert Snapshot(remote).info()["reason"] == text
    assert marks(Snapshot(tmp_path / "here")) == [text]


def test_several_hosts_are_triggered_together_and_each_has_an_outcome(fleet, profd, tmp_path):
    for name in "web1", "web2":
        daemon = profd()
        daemon.ctl("mark", name)
        fleet.add(name, daemon.socket.parent)
    fleet.add("idle", tmp_path)
    fleet.script("ssh", f"""case "$*" in *web2*) sleep 1;; esac
        exec /usr/bin/ssh -F {tmp_path}/ssh_config "$@" """)
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as mute:
        closed.bind(("127.0.0.1", 0))
        down, hung = (f"web1:{server.getsockname()[1]}" for server in (closed, mute))
        done = fleet.ctl("-H", f"web1,web2,idle,{down}", "-H", "web1", "snapshot", "-o",
                         tmp_path / "incident", "--json", status=1)
        error = fleet.ctl("-H", hung, "status", "--timeout", "300ms", status=1).stderr
        assert "no answer within" in error
    outcomes = {line["host"]: line for line in json_lines(done.stdout)}
    assert list(outcomes) == ["web1", "web2", "idle", down] and "2 of 4 hosts failed" in done.stderr
    assert "can't reach profd" in outcomes["idle"]["error"]
    assert "Connection refused" in outcomes[down]["error"]
    for name in "web1", "web2":
        assert outcomes[name]["path"].startswith(f"{tmp_path}/incident/{name}-")
        assert marks(Snapshot(outcomes[name]["path"])) == [name]
    assert abs(outcomes["web1"]["time_ns"] - outcomes["web2"]["time_ns"]) < 0.9e9
    assert len(os.listdir(tmp_path / "incident")) == 2
    assert fleet.ctl("-H", "web1,web2", "mark", "all").stdout == "web1: done\nweb2: done\n"


def upload_command(variables):
    """ExecStart= of the unit, with its environment, as systemd would expand them."""
    unit = (ROOT / "systemd/profd-upload.service").read_text().replace("\\\n", " ")
    lines = " ".join(re.findall("^Environment=(.*)", unit, re.M)).split()
    lines += re.findall(r"^\w+=.*", (ROOT / "conf/examples/upload.env").read_text(), re.M)
    environment = {**dict(line.split("=", 1) for line in lines), **variables}
    words = shlex.split(re.search("^ExecStart=(.*)", unit, re.M)[1].replace("%H", "this-host"))
    return [Template(word).substitute(environment) for word in words], environment


@pytest.mark.plain_only
def test_the_upload_fails_in_an_outage_and_catches_up_after_it(profd, tmp_path):
    daemon, port = profd("Snapshots.CheckpointSec=100ms"), free_port()
    (bucket := tmp_path / "s3/snapshots").mkdir(parents=True)
    command, environment = upload_command({
        "PROFD_DIRECTORY": str(daemon.snapshot_dir), "HOME": str(tmp_path), "PATH": "/usr/bin:/bin",
        "RCLONE_CONFIG_STORE_ENDPOINT": f"http://127.0.0.1:{port}"})
    paths = [daemon.snapshot().path]
    daemon.ctl("keep", paths[0])
    assert run(*command, env=environment, status=None).returncode != 0
    with background(s3_server_program(), "serve", "s3", "--config", "/dev/null", "--addr",
                    f"127.0.0.1:{port}", "--auth-key", "your-key,your-secret", bucket.parent,
                    stderr=subprocess.DEVNULL):
        await_port(port)
        run(*command, env=environment)
        paths.append(daemon.snapshot().path)
        assert run(*command, env=environment).stderr.count("Copied") == 1
    uploaded = sorted((bucket / "profd/this-host").iterdir())
    assert [path.name for path in uploaded] == [path.name for path in paths]
    verify(*uploaded)
