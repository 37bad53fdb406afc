"""The snapshot folder: retention, and disks that fail."""

import fcntl
import json
import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import PROFCTL, ROOT, Snapshot, run, wait_until
from service_helpers import PRIVATE_MOUNTS, background, in_mounts_of, marks, saved, tampered, verify

KIB = 1024
DAY = 86400
FLAPPING = ("Trigger flap.External=yes", "Trigger flap.Cooldown=0", "Trigger flap.MaxPerDay=1000")
# So that a snapshot has a few KiB, however busy the machine is.
SMALL = ("Frequency=1", "Waits=no")


def plant(model, folder, number, kib, age, automatic=False):
    """A snapshot of this host's, of that size and age."""
    host = model.path.name.rsplit("-", 1)[0]
    path = folder / f"{host}-20200101T0000{number:02}.000Z{'-auto' * automatic}.profsnap"
    path.write_bytes(model.data.ljust(kib * KIB, b"\0"))
    os.utime(path, (time.time() - age,) * 2)
    return path


def model_of(daemon, root=""):
    model = daemon.snapshot()
    model.data = Path(root + str(model)).read_bytes()
    os.unlink(root + str(model))
    return model


def test_retention_deletes_automatic_ones_first_and_then_old_requested_ones(profd, tmp_path):
    config = tmp_path / "profd.conf"
    config.write_text("")
    daemon = profd(*SMALL, config=config)
    model, folder = model_of(daemon), daemon.snapshot_dir
    order = [plant(model, folder, 1, 100, 60, True), plant(model, folder, 0, 100, 30, True),
             plant(model, folder, 2, 100, 9 * DAY), plant(model, folder, 3, 100, 2 * DAY)]
    fresh = plant(model, folder, 4, 100, DAY - 600)
    kept = plant(model, folder, 5, 100, 99 * DAY, True)
    daemon.ctl("keep", kept)
    foreign = [folder / name for name in ("notes.txt", "incident.profsnap",
                                          "other-" + order[0].name, order[0].name + ".bak")]
    for path in foreign:
        shutil.copy2(order[2], path)
    impostor = plant(model, folder, 6, 1, 99 * DAY, True)
    impostor.write_text("not a snapshot")
    os.utime(impostor, (0, 0))
    link = folder / kept.name.replace("05.000", "07.000")
    link.symlink_to(foreign[1])

    def limit(kib):
        config.write_text(f"[Snapshots]\nMaxUse={kib}K\n")
        daemon.ctl("reload")

    limit(150)
    error = daemon.ctl("snapshot", status=1).stderr
    assert "MaxUse=150" in error and "history is intact" in error
    assert all(path.exists() for path in order), "nothing is deleted in vain"
    for count in range(1, 5):
        limit(690 - 100 * count)
        daemon.snapshot()
        assert [path.exists() for path in order] == [False] * count + [True] * (4 - count)
    assert re.findall(r"deleted the \w+ snapshot (\S+)", daemon.log()) == list(map(str, order))
    assert all(path.exists() for path in [fresh, kept, impostor, link, *foreign])

    limit(190)
    daemon.ctl("snapshot", status=1)
    daemon.ctl("unkeep", kept.name)
    daemon.snapshot()
    assert fresh.exists() and not kept.exists()


def test_a_flapping_rule_stays_within_the_limit_and_spares_requested_ones(profd):
    daemon = profd(*SMALL, *FLAPPING, "Snapshots.MaxUse=128K")
    old = plant(model_of(daemon), daemon.snapshot_dir, 0, 100, 9 * DAY)
    for _ in range(40):
        daemon.ctl("trigger", "flap", os.urandom(450).hex())
        assert sum(entry["bytes"] for entry in saved(daemon)) <= 128 * KIB
    assert old.exists() and 2 < len(saved(daemon)) < 41
    os.truncate(old, 128 * KIB)
    os.utime(old, (0, 0))
    saved(daemon)
    (daemon.snapshot_dir / "note").touch()
    assert "requested or kept" in daemon.ctl("trigger", "flap", status=1).stderr


def as_machine(tmp_path, name, machine_id):
    """A wrapper that gives the daemon a host name and a machine id that only it sees."""
    (id_file := tmp_path / f"id-{machine_id}").write_text(f"{machine_id:032x}\n")
    script = f'hostname {name}; mount --bind {id_file} /etc/machine-id; exec "$@"'
    return (*PRIVATE_MOUNTS, "--uts", "sh", "-ec", script, "sh")


def make_old(path):
    os.truncate(path, 100 * KIB)
    os.utime(path, (time.time() - 2 * DAY,) * 2)
    return path


@pytest.mark.parametrize("restart", [False, True])
def test_files_of_a_former_host_name_count_and_another_hosts_do_not(profd, tmp_path, restart):
    settings = (*SMALL, "Snapshots.MaxUse=100K")
    daemon = profd(*settings, wrapper=as_machine(tmp_path, "before", 1))
    folder = daemon.snapshot_dir
    other = profd(*SMALL, wrapper=as_machine(tmp_path, "other", 2), snapshot_dir=folder)
    theirs = make_old(other.snapshot().path)
    # Of release 0.1.0, whose headers have no machine id.
    golden = Snapshot(ROOT / "tests/golden/v1.profsnap")
    theirs_too = make_old(Path(shutil.copy(
        golden, folder / f"{golden.info()['host']}-20200101T000000.000Z.profsnap")))
    ours = make_old(daemon.snapshot().path)
    if restart:
        daemon.stop()
        daemon = profd(*settings, wrapper=as_machine(tmp_path, "after", 1), snapshot_dir=folder)
    else:
        assert os.readlink(f"/proc/{daemon.process.pid}/ns/uts") != os.readlink("/proc/self/ns/uts")
        run("nsenter", "--uts", "--target", daemon.process.pid, "hostname", "after")
    daemon.ctl("keep", ours)
    assert "MaxUse=100" in daemon.ctl("snapshot", status=1).stderr
    daemon.ctl("unkeep", ours)
    assert daemon.snapshot().path.name.startswith("after-")
    assert not ours.exists() and theirs.exists() and theirs_too.exists()


def test_a_file_without_a_machine_id_is_known_by_its_boot(profd, tmp_path):
    """A streamed snapshot has no id, like those of release 0.1.0."""
    before = profd(*SMALL, wrapper=as_machine(tmp_path, "before", 1))
    old = before.snapshot_dir / "before-20200101T000000.000Z.profsnap"
    make_old(before.snapshot("-o", old).path)
    profd(*SMALL, "Snapshots.MaxUse=100K", wrapper=as_machine(tmp_path, "after", 1),
          snapshot_dir=before.snapshot_dir).snapshot()
    assert not old.exists()


def test_keep_marks_only_snapshots_in_the_folder(profd, tmp_path):
    daemon = profd(*SMALL)
    first, second = daemon.snapshot().path, daemon.snapshot().path
    daemon.ctl("keep", f"./{first.name}", second.name, cwd=daemon.snapshot_dir)
    assert [entry["kept"] for entry in saved(daemon)] == [True, True]
    for wrong in shutil.copy(first, tmp_path), "../log", "missing.profsnap":
        assert "is not a snapshot in" in daemon.ctl("keep", wrong, status=1).stderr
    first.unlink()
    saved(daemon)
    assert sorted(os.listdir(daemon.snapshot_dir)) == [second.name, second.name + ".keep"]


class Disk:
    """A daemon whose folder is a file system of 1 MiB that only it sees."""

    def __init__(self, profd, *settings):
        self.daemon = profd(*SMALL, *settings, wrapper=PRIVATE_MOUNTS)
        self.root = f"/proc/{self.daemon.process.pid}/root"
        self.folder = Path(self.root + str(self.daemon.snapshot_dir))
        self.mount("-t", "tmpfs", "-o", "size=1M", "none")

    def mount(self, *options):
        in_mounts_of(self.daemon, "mount", *options, self.daemon.snapshot_dir)

    def leave(self, kib):
        filler = self.folder / "filler"
        filler.unlink(missing_ok=True)
        filler.write_bytes(bytes(shutil.disk_usage(self.folder).free - kib * KIB))


def test_a_full_or_read_only_disk_fails_clearly_and_streaming_goes_on(profd, tmp_path):
    disk = Disk(profd)
    daemon = disk.daemon
    daemon.ctl("mark", "evidence")
    disk.leave(0)
    error = daemon.ctl("snapshot", status=1).stderr
    assert "No space left" in error and "-o FILE" in error
    assert os.listdir(disk.folder) == ["filler"]
    disk.leave(32)
    disk.mount("-o", "remount,ro")
    assert "Read-only file system" in daemon.ctl("snapshot", status=1).stderr
    assert marks(daemon.snapshot("-o", tmp_path / "streamed")) == ["evidence"]
    assert daemon.status()["snapshots_failed"] == 2
    disk.mount("-o", "remount,rw")
    # By default, 97% full is no reason to refuse.
    assert marks(Snapshot(disk.root + str(daemon.snapshot()))) == ["evidence"]


def test_a_full_disk_costs_an_automatic_snapshot_and_not_the_request(profd):
    disk = Disk(profd)
    model = model_of(disk.daemon, disk.root)
    planted = [plant(model, disk.folder, i, 100, 60 - i, True) for i in range(2)]
    disk.leave(0)
    verify(disk.root + str(disk.daemon.snapshot()))
    assert [path.exists() for path in planted] == [False, True]


def test_automatic_snapshots_never_fill_a_small_disk(profd):
    disk = Disk(profd, *FLAPPING)
    disk.leave(128)
    for _ in range(40):
        disk.daemon.ctl("trigger", "flap")
    assert shutil.disk_usage(disk.folder).free >= 56 * KIB and len(saved(disk.daemon)) > 2


def test_keep_free_is_honoured(profd):
    disk = Disk(profd, "Snapshots.KeepFree=500K")
    automatic = plant(model_of(disk.daemon, disk.root), disk.folder, 0, 100, 60, True)
    disk.leave(300)
    assert "KeepFree=500" in disk.daemon.ctl("snapshot", status=1).stderr and automatic.exists()
    disk.leave(480)
    disk.daemon.snapshot()
    assert not automatic.exists() and shutil.disk_usage(disk.folder).free >= 500 * KIB


def test_a_vanished_folder_is_made_again(profd):
    daemon = profd(*SMALL)
    daemon.snapshot_dir.rmdir()
    assert saved(daemon) == []
    daemon.snapshot_dir.write_text("in the way")
    assert "Not a directory" in daemon.ctl("snapshot", status=1).stderr
    daemon.snapshot_dir.unlink()
    verify(daemon.snapshot())
    assert daemon.snapshot_dir.stat().st_mode & 0o007 == 0


def drafts(folder):
    return list(folder.glob(".*.partial"))


@pytest.mark.plain_only
def test_a_kill_during_a_write_leaves_no_file_under_a_final_name(profd, tmp_path):
    daemon = profd(*SMALL)
    with tampered(daemon, tmp_path, "fsync", "signal=KILL"):
        assert "did not answer" in daemon.ctl("snapshot", status=1).stderr
    daemon.process.wait()
    stale, = drafts(daemon.snapshot_dir)
    assert os.listdir(daemon.snapshot_dir) == [stale.name]

    with open(daemon.snapshot_dir / ".profd-1-1.partial", "w") as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        successor = profd(*SMALL, snapshot_dir=daemon.snapshot_dir)
        wait_until(lambda: not stale.exists())
        saved(successor)
        assert drafts(daemon.snapshot_dir) == [Path(live.name)]


@pytest.mark.plain_only
def test_a_stuck_write_stops_neither_streaming_nor_another_daemon(profd, tmp_path):
    daemon = profd(*SMALL)
    with tampered(daemon, tmp_path, "fsync", "delay_enter=60s") as tracer:
        with background(PROFCTL, "--socket", daemon.socket, "snapshot", "--json",
                        stdout=subprocess.PIPE) as waiting:
            draft, = wait_until(lambda: drafts(daemon.snapshot_dir))
            verify(daemon.snapshot("-o", tmp_path / "streamed"))
            neighbour = profd(*SMALL, snapshot_dir=daemon.snapshot_dir)
            verify(neighbour.snapshot())
            assert len(saved(neighbour)) == 1 and draft.exists() and waiting.poll() is None
            tracer.kill()
            verify(json.load(waiting.stdout)["path"])


def test_snapshots_go_to_a_file_a_folder_or_a_pipe(profd, tmp_path):
    daemon = profd(*SMALL)
    (target := tmp_path / "out.profsnap").write_text("older")
    assert daemon.snapshot("-o", target, "--reason", "mine").info()["reason"] == "mine"
    inside = daemon.snapshot("-o", f"{tmp_path}/new/").path
    assert inside.parent == tmp_path / "new" and inside.name.startswith(socket.gethostname())
    for output in "-", "/dev/stdout":
        with open(tmp_path / "piped", "wb") as pipe:
            subprocess.run([PROFCTL, "--socket", daemon.socket, "snapshot", "-o", output],
                           stdout=pipe, check=True)
        verify(tmp_path / "piped", target, inside)
    assert "No space left" in daemon.ctl("snapshot", "-o", "/dev/full", status=1).stderr
    assert "No such file" in daemon.ctl("snapshot", "-o", tmp_path / "no/file", status=1).stderr
    before = target.read_bytes()
    run("prlimit", "--fsize=100", PROFCTL, "--socket", daemon.socket, "snapshot", "-o", target,
        "--force", status=1)
    assert target.read_bytes() == before and drafts(tmp_path) == []
    assert os.listdir(daemon.snapshot_dir) == []
