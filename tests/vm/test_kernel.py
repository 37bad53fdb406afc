"""The kernel changes under the recorder: CPUs, the clock, rate limits and modules."""

import time

import pytest

import service
from harness import wait_until

CPU1 = "/sys/devices/system/cpu/cpu1/online"
RATE_LIMIT = "/proc/sys/kernel/perf_event_max_sample_rate"


def cpus_recorded(guest, count):
    guest.wait_until(f"profctl status --json | grep -q '\"cpus\": *{count}'")


def assert_cpu1_records(guest, name):
    cpus_recorded(guest, 2)
    service.spin(guest, name, "CPUAffinity=1")
    # If it starts before the side band is back, its first half second has no stacks.
    service.wait_for_samples(guest, 600)
    snapshot = guest.snapshot()
    snapshot.assert_chain(name, service.SPIN_CHAIN, share=0.7)
    assert sum(sample["cpu"] == 1 for sample in snapshot.samples(name)) >= 20
    return snapshot


@pytest.mark.short
def test_a_cpu_goes_offline_and_returns(guest):
    offline_ns = int(guest.output(f"echo 0 >{CPU1}; date +%s%N"))
    try:
        cpus_recorded(guest, 1)
        assert guest.snapshot().info()["samples"] > 0
    finally:
        online_ns = int(guest.output(f"date +%s%N; echo 1 >{CPU1}"))
    gaps = service.losses(assert_cpu1_records(guest, "returned"), "offline", offline_ns)
    [gap] = [gap for gap in gaps if gap["event"] == "cpu-clock"]
    assert gap["cpu"] == 1 and gap["start_ns"] <= offline_ns and gap["end_ns"] >= online_ns


def test_a_cpu_that_is_back_at_once_is_noticed(guest):
    since_ns = service.now_ns(guest)
    guest.run(f"for i in 1 2 3; do echo 0 >{CPU1}; echo 1 >{CPU1}; done; sleep 3")
    assert service.losses(assert_cpu1_records(guest, "flapped"), "offline", since_ns)


def test_a_process_that_starts_just_as_its_cpu_returns_has_names(guest):
    guest.add_program(service.PROGRAMS / "spin.c")
    guest.run(f"echo 0 >{CPU1}")
    guest.start("early", f"sh -c 'echo 1 >{CPU1}; exec taskset -c 1 spin early'")
    guest.wait_until("grep -qx early /proc/[0-9]*/comm")
    cpus_recorded(guest, 2)
    time.sleep(3)
    service.wait_for_samples(guest, 300)
    guest.snapshot("--last 2s").assert_chain("early", service.SPIN_CHAIN)


def test_a_cpu_that_was_offline_at_the_start_is_taken_up(guest):
    try:
        guest.run(f"echo 0 >{CPU1}; systemctl restart profd")
        cpus_recorded(guest, 1)
    finally:
        guest.run(f"echo 1 >{CPU1}")
    assert_cpu1_records(guest, "late")


@pytest.mark.short
def test_clock_steps_are_shown_and_cost_no_history(guest):
    hour_ns = 3600 * 10**9
    service.spin(guest, "before")
    service.wait_for_samples(guest)
    guest.run("systemctl stop test-before")
    count = len(guest.snapshot().samples("before"))
    try:
        guest.run("date -s '+1 hour'")
        service.spin(guest, "ahead")
        service.wait_for_samples(guest)
        ahead = guest.snapshot()
        assert ahead.samples("ahead")[-1]["time_ns"] == pytest.approx(service.now_ns(guest),
                                                                      abs=60e9)
    finally:
        guest.run("date -s '-1 hour'")
    service.wait_for_samples(guest)
    back = guest.snapshot()
    assert len(ahead.samples("before")) == len(back.samples("before")) == count
    steps = sorted(step["step_ns"] for step in back.info()["clock_steps"])
    assert steps == pytest.approx([-hour_ns, hour_ns], abs=5e9)
    # What follows should not meet samples that are an hour ahead.
    guest.run("systemctl stop profd.service; systemctl start profd.service")


def test_throttling_is_counted_and_a_lowered_limit_does_not_stop_a_start(guest):
    limit = guest.output(f"cat {RATE_LIMIT}")
    service.configure(guest, "[Recorder]\nFrequency=2000\nStackBytes=2K\n")
    service.spin(guest, "throttled")
    try:
        since_ns = int(guest.output(f"date +%s%N; echo 250 >{RATE_LIMIT}; sleep 3"))
        snapshot = guest.snapshot()
        assert sum(loss["count"] for loss in service.losses(snapshot, "throttled", since_ns)) > 500
        snapshot.assert_chain("throttled", service.SPIN_CHAIN, share=0.7)
        guest.run("systemctl restart profd")
        assert guest.status()["events"][0]["frequency"] == 250
        assert any("perf_event_max_sample_rate" in entry["MESSAGE"] for entry in guest.journal())
    finally:
        guest.run(f"echo {limit} >{RATE_LIMIT}")


@pytest.mark.short
def test_kernel_modules_have_names_when_loaded_late_and_in_each_others_place(guest):
    # Each is busy in its driver's read path, and the second takes the first one's addresses.
    setups = {"brd": ("true", "/dev/ram0"),
              "zram": ("echo 64M >/sys/block/zram0/disksize", "/dev/zram0")}
    for module, (setup, device) in setups.items():
        guest.run(f"modprobe {module}; {setup}; cp /bin/dd /tmp/{module}")
        guest.start(module, f"sh -c 'while :; do /tmp/{module} if={device} of=/dev/null bs=1M "
                            "iflag=direct status=none; done'")
        wait_until(lambda: time.sleep(1) or any(f";{module}_submit_bio_[k]" in stack
                                                for stack in guest.snapshot().folded(module)), 90)
        guest.run(f"systemctl stop test-{module}; rmmod {module}")
    snapshot = guest.snapshot()
    for module, other in ("brd", "zram"), ("zram", "brd"):
        stacks = snapshot.folded(module)
        assert [stack for stack in stacks if f";{module}_submit_bio_[k]" in stack]
        assert not [stack for stack in stacks if f";{other}_" in stack]
    assert {"[brd]", "[zram]"} <= {module["path"] for module in snapshot.info()["modules"]}
