"""Each kind of rule, fired by its real condition, under the service's own sandbox."""

import re

import pytest

from service import PROGRAMS, configure, spin


def await_reason(guest, name):
    """The snapshot that this rule has taken, and the rest of its reason."""
    guest.wait_until(f"profctl list | grep -q 'rule {name}: '")
    line = guest.output(f"profctl list | grep 'rule {name}: ' | head -1")
    snapshot = guest.fetch(re.search(r"/\S+-auto\S*", line)[0])
    return snapshot, re.search(f"rule {name}: ([^;]*)", snapshot.info()["reason"])[1]


def rule(guest, name):
    return next(entry for entry in guest.status()["rules"] if entry["name"] == name)


def kill_for_the_host(guest):
    # The same killer as when the host really runs out, without the minutes of thrashing.
    guest.start("glutton", "glutton", "OOMScoreAdjust=1000")
    guest.wait_until("[ $(systemctl show -P MemoryCurrent test-glutton) -gt 50000000 ]")
    guest.run("echo f >/proc/sysrq-trigger")


@pytest.mark.parametrize("scope", [pytest.param("a cgroup", marks=pytest.mark.short), "the host"])
def test_an_oom_kill_takes_a_snapshot_with_the_victims_stacks(guest, scope):
    # With the default settings, and without the cooldown that an earlier test may have begun.
    guest.run("systemctl restart profd")
    guest.add_program(PROGRAMS / "glutton.c")
    if scope == "a cgroup":
        guest.start("glutton", "glutton", "MemoryMax=32M")
    else:
        kill_for_the_host(guest)
    snapshot, reason = await_reason(guest, "oom")
    assert re.fullmatch(rf"{scope} ran out of memory, and the kernel killed glutton "
                        r"\(pid \d+, [\d.]+ MiB\)", reason)
    assert sum(count for stack, count in snapshot.folded("glutton").items()
               if ";main;last_words" in stack) >= 10


def kill_in_cgroup(guest, *options):
    guest.run(f"systemd-run -q --wait --collect -p MemoryMax=10M -p MemorySwapMax=0 "
              f"{' '.join(options)} glutton || true")


def await_oom_counts(guest, fired, held_back):
    guest.wait_until("profctl status | grep -A1 'Rule: oom' | "
                     f"grep -q 'fired {fired}, held back {held_back},'")


def test_one_tenants_oom_kills_hide_neither_a_neighbours_nor_the_hosts(guest):
    configure(guest, "[Trigger oom]\nMaxPerDay=1", then="systemctl restart profd")
    guest.add_program(PROGRAMS / "glutton.c")
    # All below a user's slice is that user's, however many cgroups they make.
    for number in range(3):
        kill_in_cgroup(guest, f"--unit=test-small-{number}", "--slice=user-65534", "--uid=nobody")
    await_oom_counts(guest, 1, 2)
    held_back, = rule(guest, "oom")["held_back_for"]
    assert (held_back["who"], held_back["count"]) == ("user 65534", 2)

    kill_in_cgroup(guest, "--unit=test-neighbour")
    await_oom_counts(guest, 2, 2)
    kill_for_the_host(guest)
    await_oom_counts(guest, 3, 2)
    guest.wait_until("profctl list | grep -q 'rule oom: the host ran out of memory'")


@pytest.mark.short
def test_cpu_and_pressure_fire_for_the_busy_unit_and_for_the_host(guest):
    configure(guest, """
        [Trigger unit-cpu]\nUnit=test-busy\nCPU=50%\nFor=2s
        [Trigger unit-pressure]\nUnit=test-busy\nPressure=cpu 20%\nFor=2s
        [Trigger host-pressure]\nPressure=cpu 20%
        [Trigger bystander]\nUnit=dbus\nCPU=50%
        [Trigger memory]\nPressure=memory full 50%""")
    assert rule(guest, "unit-cpu")["trouble"] == "the unit is not running"
    spin(guest, "busy", "Slice=outer-inner.slice", threads=4)
    snapshot, reason = await_reason(guest, "unit-cpu")
    assert 50 <= int(re.fullmatch(r"test-busy.service used (\d+)% of a CPU", reason)[1]) <= 220
    snapshot.assert_chain("busy", "spin_outer;spin_leaf", share=0.5)
    assert "pressure (some) of test-busy.service was" in await_reason(guest, "unit-pressure")[1]
    assert "cpu pressure (some) of the host was" in await_reason(guest, "host-pressure")[1]
    assert rule(guest, "bystander")["fired"] == rule(guest, "memory")["fired"] == 0


def test_thrashing_fires_the_rules_for_memory_and_io(guest):
    configure(guest, "[Trigger thrash]\nPressure=memory 2%\n[Trigger disk]\nPressure=io 2%")
    guest.write("/root/thrash", "while :; do cat /usr/lib/x86_64-linux-gnu/*.so.* >/dev/null; done")
    guest.run("sync; echo 3 >/proc/sys/vm/drop_caches")
    guest.start("thrash", "sh /root/thrash", "MemoryHigh=4M")
    assert await_reason(guest, "thrash")[1].startswith("memory pressure (some) of the host")
    assert await_reason(guest, "disk")[1].startswith("io pressure (some) of the host")


@pytest.mark.short
def test_a_unit_that_keeps_failing_takes_one_snapshot(guest):
    guest.run("systemctl restart profd")
    for name in "first", "second":
        guest.start(name, "false", f"OnFailure=profd-snapshot@test-{name}.service.service")
        assert await_reason(guest, "unit-failed")[1] == "test-first.service failed"
    guest.wait_until("profctl status | grep -q 'fired 1, held back 1'")
    assert "profd-snapshot" not in guest.output("systemctl --failed")


def test_a_blocked_thread_of_the_unit_fires(guest):
    configure(guest, "[Trigger stall]\nUnit=test-blocked\nWait=1s\n"
                     "[Trigger elsewhere]\nUnit=test-absent\nWait=1s")
    guest.start("blocked", "flock /run/test.lock flock /run/test.lock true")
    assert re.match(r"flock \(tid \d+ of test-blocked.service\) has been blocked",
                    await_reason(guest, "stall")[1])
    assert rule(guest, "elsewhere")["fired"] == 0


def test_one_units_stalls_do_not_use_up_a_rule_for_another(guest):
    configure(guest, "[Trigger shared]\nComm=flock\nWait=1s\nMaxPerDay=1")
    for name in "noisy", "neighbour":
        guest.start(name, f"flock /run/{name}.lock flock /run/{name}.lock true")
        guest.wait_until(f"profctl list | grep -q 'rule shared: .*test-{name}.service'")


def test_a_tracepoint_is_still_watched_on_a_cpu_that_has_come_back(guest):
    configure(guest, "[Trigger segv]\nEvent=signal:signal_generate --filter 'sig == 11'")
    guest.run("for state in 0 1; do echo $state >/sys/devices/system/cpu/cpu1/online; done")
    guest.wait_until("taskset -c 1 sh -c 'kill -SEGV $$' || profctl list | grep -q segv")
    assert '"sig":11' in await_reason(guest, "segv")[1]


@pytest.mark.short
def test_the_hook_has_none_of_the_services_advantages(guest):
    guest.write("/usr/local/bin/hook", "#!/bin/sh\necho $(id -un; nice; ulimit -n; "
                "cat /proc/self/oom_score_adj; "
                "grep -E 'Cap(Prm|Eff|Amb)' /proc/self/status | cut -f2"
                ') "$PROFD_REASON" >/var/lib/profd/seen', mode="755")
    configure(guest, "[Snapshots]\nOnSnapshot=/usr/local/bin/hook")
    guest.run("profctl snapshot --reason why")
    guest.wait_until("test -s /var/lib/profd/seen")
    assert guest.output("cat /var/lib/profd/seen; rm /var/lib/profd/seen").split() == [
        "profd", "0", "1024", "0", *["0" * 16] * 3, "why"]


def test_the_upload_units_send_each_new_snapshot_and_retry(guest):
    """The guest has no network, so cp stands in. test_fleet.py runs rclone itself."""
    bucket = "/var/cache/profd-upload/bucket"
    guest.write("/usr/local/bin/rclone", """#!/bin/sh -e
        shift $(($# - 2))
        for file in "$1"/*.profsnap; do
            [ ! -e "$file" ] || install -D -t "$2" "$file"
        done""", mode="755")
    guest.write("/etc/profd/upload.env", f"PROFD_REMOTE={bucket}\n", mode="600")
    guest.run("""systemd-analyze verify --man=no /lib/systemd/system/profd-upload.*
        systemctl enable --now profd-upload.path""")
    try:
        guest.wait_until("journalctl -b -u profd-upload | grep -q Finished")
        guest.run(f"touch {bucket}")
        name = guest.output("basename $(profctl snapshot)")
        guest.wait_until("systemctl show -p SubState profd-upload | grep -q auto-restart")
        guest.run(f"rm {bucket}")
        guest.wait_until(f"cmp /var/lib/profd/{name} {bucket}/guest/{name}")
    finally:
        print(guest.output("journalctl -b -n 20 -u 'profd-upload.*'"))
        guest.run("""systemctl disable --now profd-upload.path; systemctl stop profd-upload
            rm /etc/profd/upload.env /usr/local/bin/rclone""")
