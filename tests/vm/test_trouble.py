"""The host is short of CPU, memory or descriptors, or a mount has stopped answering."""

import time

import pytest

import service
from harness import profview


@pytest.fixture
def mount(guest):
    """/mnt/remote shows /srv/remote through a FUSE server, which a test can stop."""
    guest.run("modprobe fuse; mkdir -p /mnt/remote; install -d -m 777 /srv/remote")
    guest.start("fuse", "bindfs -f -o kernel_cache /srv/remote /mnt/remote")
    guest.wait_until("mountpoint /mnt/remote")
    yield "/mnt/remote"
    guest.run("systemctl kill -s CONT test-fuse; umount -l /mnt/remote; rm -r /srv/remote")


def hang(guest):
    guest.run("systemctl kill -s STOP test-fuse")


def assert_unharmed(guest, pid, name):
    service.spin(guest, name)
    service.wait_for_samples(guest, 300)
    guest.snapshot("--last 2s").assert_chain(name, service.SPIN_CHAIN, share=0.7, least=10)
    assert guest.status()["pid"] == pid


def test_a_stuck_snapshot_folder_costs_only_saving_there(guest, mount):
    service.configure(guest, f"[Snapshots]\nDirectory={mount}\n", then="true")
    service.override(guest, f"ReadWritePaths={mount}")
    guest.run("profctl snapshot")
    pid = guest.status()["pid"]
    hang(guest)
    assert "mount" in guest.run("profctl snapshot", status=1).stderr
    service.spin(guest, "streamed")
    service.wait_for_samples(guest)
    guest.run("profctl snapshot -o /tmp/streamed.profsnap", timeout=15)
    guest.fetch("/tmp/streamed.profsnap").assert_chain("streamed", service.SPIN_CHAIN, share=0.7)
    guest.run("rm /tmp/streamed.profsnap; systemctl kill -s CONT test-fuse")
    assert_unharmed(guest, pid, "unstuck")
    guest.run(f"profview verify {mount}")
    assert not guest.output("find /srv/remote -name '*.partial'")


@pytest.mark.parametrize("moment", ["before its first sample", "before it is opened",
                                    "and the resolver dies"])
def test_a_binary_on_a_stuck_mount_costs_only_its_own_names(guest, mount, moment):
    # A build id of its own keeps it out of the resolver's cache.
    name = f"remote{len(moment)}"
    guest.add_program(service.PROGRAMS / "spin.c", f"-Wl,--build-id=0x{len(moment):016x}",
                      name=name)
    guest.run(f"cp /usr/local/bin/{name} /srv/remote/spin")
    guest.start("remote", f"{mount}/spin {name} 1 paused")
    guest.wait_until(f"grep -q '({name}) T' /proc/[0-9]*/stat")
    hang(guest)
    if moment == "before it is opened":
        # Stopping has to get past the stuck mount too.
        guest.run("systemctl restart profd", timeout=30)
    pid = guest.status()["pid"]
    if moment == "and the resolver dies":
        guest.run(f"kill -9 $(cat /proc/{pid}/task/*/children)")
    guest.run("systemctl kill -s CONT test-remote; sleep 5")
    assert_unharmed(guest, pid, "local")
    stacks = guest.snapshot().folded(name)
    assert stacks.total() >= 20


def test_at_the_descriptor_limit_it_says_so_and_recovers(guest):
    pid = guest.status()["pid"]
    as_profd = "setpriv --reuid=profd --regid=profd --clear-groups"
    guest.run(f"prlimit --pid {pid} --nofile=8: || {as_profd} prlimit --pid {pid} --nofile=8:")
    service.spin(guest, "starved")
    guest.run(f"sleep 2; kill -USR2 {pid}")
    guest.wait_until("journalctl -b -u profd -n 5 | grep -q 'Too many open files'")
    guest.run("timeout 3 profctl status", status=None)
    guest.run(f"prlimit --pid {pid} --nofile=4096:; systemctl stop test-starved")
    assert guest.snapshot().folded("starved").total() >= 20
    assert_unharmed(guest, pid, "fed")
    guest.run("systemctl restart profd")


def test_more_binaries_than_descriptors_all_get_names(guest):
    service.override(guest, "LimitNOFILE=128")
    pid = guest.status()["pid"]
    guest.start("many", "sh -c 'mkdir /tmp/many; cd /tmp/many; for i in $(seq 150); do "
                        "cp /bin/sleep $$i; ./$$i 1000 & done; touch done; wait'")
    guest.wait_until("test -e /tmp/many/done", seconds=300)
    guest.run("rm -r /tmp/many")
    assert_unharmed(guest, pid, "onemore")


def test_it_outlives_a_host_that_runs_out_of_memory(guest):
    pid = guest.status()["pid"]
    kills = "sed -n 's/oom_kill //p' /proc/vmstat"
    before = guest.output(kills)
    guest.add_program(service.PROGRAMS / "hog.c")
    guest.start("hog", "hog")
    guest.run("while [ -e /sys/fs/cgroup/system.slice/test-hog.service ]; do sleep 1; done",
              timeout=300)
    assert int(guest.output(kills)) > int(before)
    snapshot = guest.snapshot()
    assert any("fault" in stack for stack in snapshot.folded("hog"))
    assert_unharmed(guest, pid, "survivor")


def test_it_records_and_answers_under_a_thousand_busy_threads(guest):
    # Stopping empties the history of what earlier tests lost.
    guest.run("systemctl stop profd.service; systemctl start profd.service")
    pid = guest.status()["pid"]
    service.spin(guest, "crowd", "TasksMax=infinity", threads=1000)
    guest.wait_until("[ $(cut -d ' ' -f 4 /proc/loadavg | cut -d / -f 1) -ge 900 ]", seconds=120)
    time.sleep(10)
    started = time.monotonic()
    guest.run("profctl snapshot -o /run/crowd.profsnap")
    print(f"snapshot under load: {time.monotonic() - started:.1f} s")
    guest.run("profctl snapshot")
    guest.run("systemctl stop test-crowd; profview verify /var/lib/profd/*.profsnap")
    snapshot = guest.fetch("/run/crowd.profsnap")
    profview("verify", snapshot)
    snapshot.assert_chain("crowd", "(start_thread|main);spin_outer;spin_leaf", share=0.5, least=500)
    assert len({sample["tid"] for sample in snapshot.samples("crowd")}) > 200
    info = snapshot.info()
    print(f"lost under load: {info['lost_samples']} of {info['samples']}")
    assert info["lost_samples"] < info["samples"] / 20
    assert guest.status()["pid"] == pid
