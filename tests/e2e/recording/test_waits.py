"""Long waits, context switches and vital signs, as they are recorded."""

import os
import platform
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import harness
from harness import compile_workload, run, wait_until
from stack_cases import I386
from wait_checks import (KINDS, assert_stack, check_deadlock, check_kinds, only, trace_events,
                         vital_signs, waits_of)


@pytest.fixture(scope="module")
def waiter(tmp_path_factory):
    return compile_workload("waiter.c", tmp_path_factory.mktemp("waits") / "waiter")


@contextmanager
def scene(*command):
    """Runs the waiter up to its first cue."""
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


def move_on(process):
    process.stdin.write(b"\n")
    process.stdout.readline()


def waits_in(daemon, process):
    return waits_of(daemon.snapshot(), "--pid", process.pid)


def once_blocked(daemon, process, *comms):
    """The process's waits, from the first snapshot in which these threads are blocked."""
    def look():
        time.sleep(0.15)
        waits = waits_in(daemon, process)
        blocked = {wait["comm"] for wait in waits
                   if wait["ongoing"] and wait["state"] != "preempted"}
        return blocked >= set(comms) and waits
    return wait_until(look)


def naps(daemon, waiter, count, milliseconds):
    process = subprocess.Popen([waiter, "naps", str(count), str(milliseconds)])
    assert process.wait() == 0
    return [wait for wait in waits_in(daemon, process) if "naps" in wait["stack"]]


def names_wakers(daemon):
    return daemon.status()["waits"]["naming_wakers"]


@pytest.mark.parametrize("hook", [None, "on_resume"])
def test_each_kind_of_wait_has_its_stack_while_it_lasts_and_after(profd, waiter, hook):
    daemon = profd(env=os.environ | ({"PROFD_WAITS_HOOK": hook} if hook else {}))
    before_ns = time.time_ns()
    with scene(waiter, "kinds") as process:
        blocked = once_blocked(daemon, process, *KINDS)
        again = waits_in(daemon, process)
        released_ns = time.time_ns()
        has_wakers = names_wakers(daemon)
        move_on(process)
        has_wakers &= names_wakers(daemon)
    after_ns = time.time_ns()
    released = waits_in(daemon, process)
    check_kinds(blocked, released, has_wakers)
    check_kinds(again, released, has_wakers)
    for wait in (only(released, comm) for comm in KINDS):
        assert before_ns < wait["start_ns"] < released_ns
        assert released_ns < wait["start_ns"] + wait["duration_ns"] < after_ns


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86_64 runs i386 tasks")
def test_a_32_bit_task_has_its_waits_too(profd, tmp_path):
    daemon = profd()
    waiter = compile_workload("waiter.c", tmp_path / "waiter", *I386)
    with scene(waiter, "deadlock") as process:
        check_deadlock(once_blocked(daemon, process, "first", "second"))
    assert_stack(naps(daemon, waiter, 1, 150)[0], r"main;naps;.*nanosleep\w*_\[k]")


def test_a_wait_for_the_cpu_is_told_apart(profd, waiter):
    daemon = profd()
    with scene(waiter, "starve") as process:
        def starved():
            time.sleep(0.3)
            return [wait for wait in waits_in(daemon, process)
                    if "on_cpu" in wait["stack"] and wait["comm"] == "starved"]
        for wait in wait_until(starved):
            assert (wait["state"], wait["waker"]) == ("preempted", None)
            assert_stack(wait, "play;on_leftover_cpu;on_cpu")


def test_a_deadlock_from_before_the_start_shows_both_stacks_and_its_age(profd, waiter):
    before_ns = time.time_ns()
    with scene(waiter, "deadlock") as process:
        time.sleep(1)
        started_ns = time.time_ns()
        waits = once_blocked(profd(), process, "first", "second")
        check_deadlock(waits)
        assert before_ns - 20e6 < only(waits, "first")["start_ns"] < started_ns - 100e6


@pytest.mark.plain_only
def test_a_deadlock_is_found_among_ten_thousand_sleepers_and_the_rest_are_counted(profd, waiter):
    with scene(waiter, "deadlock", 10000) as process:
        daemon = profd()
        once_blocked(daemon, process, "first", "second")
        snapshot = daemon.snapshot()
    waits = waits_of(snapshot, "--pid", process.pid)
    check_deadlock(waits)
    kept = sum(wait["comm"] == "idle" for wait in waits)
    assert 100 < kept < 2000
    assert 10000 <= kept + snapshot.info()["waits_left_out"] < 20000


@pytest.mark.plain_only
def test_idle_threads_drown_neither_a_repeated_stall_nor_the_cpu_history(profd, waiter):
    daemon = profd("HistorySize=1M")
    started_ns = daemon.snapshot().info()["start_ns"]
    with scene(waiter, "flood", 5000) as process:
        move_on(process)
        snapshot = daemon.snapshot()
    waits = waits_of(snapshot, "--pid", process.pid)
    stalls = [wait for wait in waits if wait["comm"] == "victim" and wait["state"] == "sleeping"]
    assert len(stalls) == 12
    for wait in stalls:
        assert_stack(wait, "play;on_flock;.*flock")
        assert not wait["routine"]
    assert len(waits) < 1000
    info = snapshot.info()
    assert info["waits_left_out"] > 10000 and info["lost_samples"] < 10
    assert daemon.status()["waits"]["left_out"] > 10000
    assert abs(info["events"][0]["cpus"][0]["start_ns"] - started_ns) < 1e6


def test_repeats_of_a_sleep_become_routine_and_a_longer_one_is_not(profd, waiter):
    daemon = profd("WaitThreshold=10ms")
    waits = sorted(naps(daemon, waiter, 60, 13), key=lambda wait: wait["start_ns"])
    assert 16 <= len(waits) and not waits[0]["routine"] and any(wait["routine"] for wait in waits)
    assert len(waits) + daemon.status()["waits"]["left_out"] >= 60
    # A timer's interrupt is no thread.
    assert all(wait["waker"] is None for wait in waits)
    [longer] = naps(daemon, waiter, 1, 900)
    assert not longer["routine"] and longer["duration_ns"] >= 899e6


def test_a_stack_that_hangs_its_reader_costs_no_other_stack(profd, waiter):
    daemon = profd()
    with scene(waiter, "trap") as trap, scene(waiter, "deadlock") as deadlock:
        for _ in range(2):
            check_deadlock(once_blocked(daemon, deadlock, "first", "second"))
        stack = only(once_blocked(daemon, trap, "trapped"), "trapped")["stack"]
        assert stack[0] == "[truncated]" and "pause" in stack[1]


def test_wakers_go_unnamed_only_during_a_storm_of_wakeups(profd, waiter):
    daemon = profd()
    with scene(waiter, "storm"):
        wait_until(lambda: not names_wakers(daemon))
    wait_until(lambda: names_wakers(daemon), 60)


def test_a_reload_applies_the_settings(profd, waiter, tmp_path):
    config = tmp_path / "profd.conf"
    config.write_text("[Recorder]\nWaits=no\n")
    daemon = profd(config=config)

    def reload(line):
        config.write_text(f"[Recorder]\n{line}\n")
        daemon.ctl("reload")

    assert naps(daemon, waiter, 1, 150) == []
    assert "Waits: off: the configuration says Waits=no" in daemon.ctl("status").stdout
    reload("WaitThreshold=1min")
    assert naps(daemon, waiter, 1, 150) == []
    reload("WaitThreshold=20ms")
    assert len(naps(daemon, waiter, 1, 30)) == 1
    reload("Waits=no")
    info = daemon.snapshot().info()
    assert not info["waits"]["enabled"] and [event["kind"] for event in info["events"]] == ["cpu"]


def test_ids_are_those_of_the_daemons_pid_namespace(profd, waiter, tmp_path):
    script = f"mkfifo {tmp_path}/cue; {waiter} deadlock <>{tmp_path}/cue & exec \"$@\""
    daemon = profd(wrapper=["unshare", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script,
                            "sh"])
    try:
        def blocked():
            waits = waits_of(daemon.snapshot())
            return sum(wait["ongoing"] and "futex" in str(wait["stack"]) for wait in waits) > 1 \
                and waits
        waits = wait_until(blocked)
        check_deadlock(waits)
        assert all(0 < wait["pid"] < 100 for wait in waits)
    finally:
        os.kill(daemon.children()[0], 15)
        assert daemon.process.wait(30) == 0


NO_TYPES = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf; exec "$@"', "-"]


@pytest.mark.parametrize("how, why", [("refused", "BPF is refused"), ("no types", "DEBUG_INFO_BTF"),
                                      ("not built", "built without BPF")])
def test_without_bpf_recording_goes_on_and_says_why(profd, waiter, monkeypatch, how, why):
    if how == "not built":
        monkeypatch.setattr(harness, "PROFD", harness.BUILD / "tests/profd-without-bpf")
    wrappers = {"refused": [waiter, "without-bpf"], "no types": NO_TYPES}
    daemon = profd(wrapper=wrappers.get(how, []))
    with scene(waiter, "starve"):
        wait_until(lambda: daemon.snapshot().samples("hog"))
    for facts in daemon.status(), daemon.snapshot().info():
        assert not facts["waits"]["enabled"] and why in facts["waits"]["why"]
    assert why in daemon.ctl("status").stdout and why in daemon.log()


def test_switch_events_give_every_run_of_a_thread(profd, waiter):
    daemon = profd("SwitchEvents=yes", "RingSize=8M")
    process = subprocess.Popen([waiter, "naps", "100", "2"])
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    switches = sum(int(line.split()[1]) for line in status if "ctxt_switches" in line)
    process.wait()
    runs = [event for event in trace_events(daemon.snapshot(), "--pid", process.pid)
            if event.get("cat") == "run"]
    # The last ones come after the kernel has stopped counting, or has let go of the id.
    assert switches > 100 and abs(len(runs) - switches) <= 2
    runs.sort(key=lambda event: event["ts"])
    gaps = [later["ts"] - run["ts"] - run["dur"] for run, later in zip(runs, runs[1:])]
    assert min(gaps) >= 0 and sum(gap > 1900 for gap in gaps) >= 95


def test_vital_signs_come_once_a_second(profd, waiter):
    with scene(waiter, "starve"):
        daemon = profd()
        time.sleep(2.1)
        snapshot = daemon.snapshot()
    info, signs = snapshot.info(), vital_signs(snapshot)
    assert set(signs) >= {"cpu_busy_permille", "cpu_steal_permille", "run_queue", "major_faults",
                          "memory_available_mib", "oom_kills"}
    assert all(2 <= len(values) <= (info["end_ns"] - info["start_ns"]) / 0.95e9 + 1.2
               for values in signs.values())
    assert min(signs["run_queue"]) >= 2
    assert min(map(sum, zip(signs["cpu_busy_permille"], signs["cpu_steal_permille"]))) \
        >= 800 / os.cpu_count()
    available = int(run("awk", "/MemAvailable/ {print $2}", "/proc/meminfo").stdout) / 1024
    assert available / 2 < signs["memory_available_mib"][-1] < available * 2
