"""The packaged service at its defaults, with every hostile workload at once beside Redis."""

import shlex
from pathlib import Path

import pytest

import harm_checks
import service
import tenants
from wait_checks import assert_stack, waits_of

SCALE = 0.25  # Emulation is slow.
STALLS = 8
REDIS_SOCKET = "/run/redis/socket"
REDIS_CLI = f"redis-cli -s {REDIS_SOCKET}"


@pytest.fixture
def roomy(tmp_path):
    """A guest of its own, with memory enough for all the workloads."""
    with service.installed(tmp_path, memory="2G") as guest:
        yield guest
        print(guest.output("journalctl -b -n 20 -o short-monotonic -u profd"))


def start_redis_under_load(guest):
    guest.start("redis", f"redis-server --port 0 --unixsocket {REDIS_SOCKET} --dir /run/redis "
                "--enable-debug-command local", "User=redis", "RuntimeDirectory=redis")
    guest.wait_until(f"{REDIS_CLI} ping")
    guest.start("clients", f"redis-benchmark -s {REDIS_SOCKET} -q -l -c 4 -P 32 -t set,get",
                "User=redis", "StandardOutput=null")
    return guest.property("MainPID", "test-redis")


def start_hogs(guest):
    """Each is a user and a unit of its own. Returns the units once all have done their harm."""
    hogs = tenants.hostile(SCALE)
    guest.run("modprobe fuse")
    for index, (name, hog) in enumerate(hogs.items()):
        command = hog.command(tenants.HOG_UID - index, Path("/usr/local/bin"))
        guest.write(f"/run/{name}.sh", f"exec {shlex.join(command)}")
        guest.start(name, f"sh /run/{name}.sh", "TasksMax=infinity",
                    f"StandardOutput=file:/run/{name}.out", "StandardError=journal")
    for name in hogs:
        guest.run(f"until grep -q ready /run/{name}.out; do systemctl is-active test-{name}; "
                  "sleep 3; done", timeout=900)
    return [f"test-{name}" for name in hogs]


def stall_redis(guest, count):
    for _ in range(count):
        assert guest.output(f"{REDIS_CLI} debug sleep 0.7; sleep 1") == "OK"


def test_a_real_service_keeps_its_stacks_and_stalls_among_all_the_hogs(roomy):
    for source in tenants.sources():
        roomy.add_program(source)
    pid = roomy.status()["pid"]
    redis_pid = start_redis_under_load(roomy)
    # Those from before the hogs must outlast them in the history.
    stall_redis(roomy, STALLS // 2)
    units = start_hogs(roomy)
    stall_redis(roomy, STALLS // 2)
    path = roomy.output("profctl snapshot")
    for unit in units:
        roomy.run(f"systemctl is-active {unit}")
    roomy.run(f"systemctl stop --no-block test-clients {' '.join(units)}")
    snapshot = roomy.fetch(path)

    assert roomy.output("grep oom_kill /proc/vmstat") == "oom_kill 0"
    assert roomy.status()["pid"] == pid, "the daemon was restarted"
    waits = waits_of(snapshot, "--pid", redis_pid)
    stalls = [wait for wait in waits
              if wait["state"] == "sleeping" and "debugCommand" in wait["stack"]]
    assert len(stalls) == STALLS
    for stall in stalls:
        assert_stack(stall, "main;aeMain;.*debugCommand;.*nanosleep")
    stacks = harm_checks.stacks_of(snapshot, "--tid", redis_pid)
    assert len(stacks) >= 500
    assert tenants.whole_share(stacks) >= 0.95
    harm_checks.assert_small(roomy.output(f"cat /proc/{pid}/status"))


@pytest.mark.short
def test_the_unit_has_a_memory_ceiling(guest):
    assert guest.property("MemoryMax").isdigit()
