"""Waits and vital signs on Debian's kernel, under the hardened unit."""

import time

import pytest

import service
from harness import WORKLOADS, wait_until
from test_aarch64 import arm  # noqa: F401 (a fixture)
from wait_checks import KINDS, check_deadlock, check_kinds, vital_signs, waits_of


def stage(guest, scene, *properties):
    guest.add_program(WORKLOADS / "waiter.c")
    guest.run(f"rm -f /run/{scene}; mkfifo -m 666 /run/{scene}")
    guest.start(scene, f"sh -c 'exec waiter {scene} <>/run/{scene}'", *properties)
    return guest.property("MainPID", f"test-{scene}")


def once_blocked(guest, pid, *comms):
    def look():
        time.sleep(0.4)
        waits = waits_of(guest.snapshot(), "--pid", pid)
        return {wait["comm"] for wait in waits
                if wait["ongoing"] and wait["state"] != "preempted"} >= set(comms) and waits
    return wait_until(look, 60)


def play_kinds(guest, *properties):
    assert guest.status()["waits"]["enabled"], guest.status()
    pid = stage(guest, "kinds", *properties)
    blocked = once_blocked(guest, pid, *KINDS)
    guest.run(f"echo >/run/kinds; while [ -e /proc/{pid} ]; do sleep 0.1; done")
    check_kinds(blocked, waits_of(guest.snapshot(), "--pid", pid), has_wakers=True)


@pytest.mark.short
def test_each_kind_of_wait_and_another_users_deadlock(guest):
    pid = stage(guest, "deadlock", "User=nobody")
    play_kinds(guest)
    check_deadlock(once_blocked(guest, pid, "first", "second"))


@pytest.mark.short
def test_a_slow_disk_shows_in_waits_and_in_vital_signs(guest):
    guest.run("systemd-run --quiet --wait -p 'IOReadIOPSMax=/dev/nvme0n1 2' "
              "dd if=/dev/nvme0n1 of=/dev/null iflag=direct bs=4k count=5; sleep 0.3")
    snapshot = guest.snapshot()
    waits = [wait for wait in waits_of(snapshot, "--comm", "dd")
             if "blkdev_read_iter_[k]" in wait["stack"]]
    assert any(wait["state"] == "uninterruptible" and wait["waker"] is None for wait in waits)
    assert all("__libc_start_main" in wait["stack"] for wait in waits)
    signs = vital_signs(snapshot)
    assert len(signs) == 11 and max(signs["psi_io_permille"]) > 200


def test_a_kernel_without_either_tracepoint_is_served_by_a_kprobe(guest):
    service.override(guest, "Environment=PROFD_WAITS_HOOK=on_finish_switch")
    play_kinds(guest)


def test_waits_on_aarch64(arm):  # noqa: F811
    play_kinds(arm)


def test_a_cpu_that_comes_back_has_its_waits_recorded(guest):
    online = "/sys/devices/system/cpu/cpu1/online"
    guest.run(f"echo 0 >{online}; sleep 3; echo 1 >{online}; sleep 3")
    play_kinds(guest, "CPUAffinity=1")


def test_an_oom_kill_is_a_vital_sign(guest):
    guest.run("systemd-run --quiet --wait -p MemoryMax=8M tail /dev/zero || sleep 1.5")
    assert sum(vital_signs(guest.snapshot("--last 10s"))["oom_kills"]) >= 1
