"""The history outlives the daemon, its package and, with checkpoints, the machine."""

import time

import pytest

import service
from harness import profview, run


def upgrade(guest, pid):
    tree, newer = guest.folder / "newer", guest.folder / "newer.deb"
    run("dpkg-deb", "--raw-extract", service.package(), tree)
    run("sed", "-i", "s/^Version: .*/&.1/", tree / "DEBIAN/control")
    run("dpkg-deb", "-Znone", "--build", tree, newer)
    guest.write("/root/newer.deb", newer.read_bytes())
    kept = guest.output("echo '# mine' >>/etc/profd/profd.conf; profctl snapshot")
    guest.run("dpkg -i /root/newer.deb", timeout=300)
    assert guest.output("tail -n 1 /etc/profd/profd.conf") == "# mine"
    guest.run(f"profview verify {kept}")


ENDINGS = {
    "kill": lambda guest, pid: guest.run(f"kill -9 {pid}"),
    "restart": lambda guest, pid: guest.run("systemctl restart profd"),
    "upgrade": upgrade,
}


def record_and_end(guest, name):
    """Leaves samples of a process that is gone, and returns their times."""
    service.spin(guest, name)
    service.wait_for_samples(guest)
    guest.run(f"systemctl stop test-{name}")
    times = [sample["time_ns"] for sample in guest.snapshot().samples(name)]
    assert times
    # A killed daemon loses what it had not stored yet. This is past that.
    service.wait_for_samples(guest, 1)
    return times


def assert_kept(snapshot, name, times):
    kept = [sample["time_ns"] for sample in snapshot.samples(name)]
    # Each start reads the offset between the clocks anew.
    assert kept == pytest.approx(times, abs=2e6, rel=0)
    snapshot.assert_chain(name, service.SPIN_CHAIN, share=0.7)


@pytest.mark.short
@pytest.mark.parametrize("ending", ENDINGS)
def test_history_survives_and_the_gap_is_shown(guest, ending):
    times = record_and_end(guest, ending)
    service.spin(guest, "across")
    pid = guest.status()["pid"]
    ended_ns = service.now_ns(guest)
    ENDINGS[ending](guest, pid)
    service.wait_for_restart(guest, pid)
    service.wait_for_samples(guest, 50)
    snapshot = guest.snapshot()
    assert_kept(snapshot, ending, times)
    [gap] = service.losses(snapshot, "not running", since_ns=times[-1])
    across = [sample["time_ns"] for sample in snapshot.samples("across")]
    assert across[-1] > gap["end_ns"]
    assert not [at for at in across if gap["start_ns"] + 2e8 < at < gap["end_ns"] - 2e6]
    assert "not running" in profview(snapshot)
    print(f"gap after {ending}: {(gap['end_ns'] - gap['start_ns']) / 1e9:.2f} s, of which "
          f"{max(ended_ns - gap['start_ns'], 0) / 1e9:.2f} s had been recorded")


def test_history_survives_a_watchdog_kill(guest):
    service.override(guest, "WatchdogSec=8s")
    times = record_and_end(guest, "watchdog")
    pid = guest.status()["pid"]
    time.sleep(10)
    assert guest.status()["pid"] == pid
    guest.run(f"kill -STOP {pid}")
    service.wait_for_restart(guest, pid)
    assert any("Watchdog timeout" in entry["MESSAGE"] for entry in guest.journal())
    snapshot = guest.snapshot()
    assert_kept(snapshot, "watchdog", times)
    assert service.losses(snapshot, "not running", since_ns=times[-1])


@pytest.mark.short
def test_a_bad_reload_changes_nothing_and_a_good_one_keeps_the_history(guest):
    times = record_and_end(guest, "reloaded")
    pid = guest.status()["pid"]
    service.configure(guest, "[Recorder]\nFrequency=fast\n", then="! systemctl reload profd")
    assert any("test.conf:2" in entry["MESSAGE"] for entry in guest.journal())
    assert guest.status()["events"][0]["frequency"] == 99
    reloaded_ns = service.now_ns(guest)
    service.configure(guest, "[Recorder]\nFrequency=49\n")
    status = guest.status()
    assert (status["pid"], status["events"][0]["frequency"]) == (pid, 49)
    snapshot = guest.snapshot()
    assert_kept(snapshot, "reloaded", times)
    assert service.losses(snapshot, "", since_ns=reloaded_ns) == []


@pytest.mark.parametrize("ending", [pytest.param("power cut", marks=pytest.mark.short), "panic"])
def test_a_checkpoint_becomes_a_snapshot_after_the_machine_dies(guest, ending):
    service.configure(guest, "[Snapshots]\nCheckpointSec=1s\n",
                      then="sync; systemctl reload profd")
    guest.add_program(service.PROGRAMS / "spin.c")
    guest.run("sync")
    service.spin(guest, "doomed")
    service.wait_for_samples(guest, 400)
    died_ns = service.now_ns(guest)
    if ending == "panic":
        guest.start("panic", "sh -c 'sleep 0.3; echo c >/proc/sysrq-trigger'")
        guest.process.wait(60)
    guest.cut_power()
    guest.boot()
    guest.wait_until("profctl list --json | grep -q profsnap")
    recovered = guest.fetch(guest.output("ls -t /var/lib/profd/*.profsnap | head -n 1"))
    profview("verify", recovered)
    recovered.assert_chain("doomed", service.SPIN_CHAIN, share=0.7, least=50)
    assert recovered.info()["boot_id"] != guest.output("cat /proc/sys/kernel/random/boot_id")
    print(f"lost before the {ending}: {(died_ns - recovered.info()['end_ns']) / 1e9:.2f} s")


def test_purging_the_package_stops_it_and_keeps_the_snapshots(guest):
    path = guest.output("profctl snapshot")
    guest.run("dpkg --purge profd", timeout=300)
    try:
        guest.run(f"test -s {path}; test ! -e /etc/profd/profd.conf; test ! -e /run/profd/control")
        assert not guest.succeeds("grep -qx profd /proc/[0-9]*/comm")
    finally:
        guest.run("dpkg -i /root/profd.deb; sync", timeout=300)
    guest.run("profctl status")
