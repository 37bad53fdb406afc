"""Events other than the default clock."""

import os
import sys

import pytest

from harness import PROFD, compile_workload, need_root, profview, run


@pytest.fixture(scope="module")
def stress(tmp_path_factory):
    return compile_workload("stress.c", tmp_path_factory.mktemp("stress") / "stress",
                            "-fno-omit-frame-pointer")


@pytest.mark.parametrize("call_graph, chain", [
    ("dwarf", ["main", "touch_pages"]), ("fp", ["main", "touch_pages"]),
    ("no", ["[truncated]", "touch_pages"])])
def test_a_period_counts_occurrences(profd, stress, call_graph, chain):
    daemon = profd(f"Event=page-faults/period=1000,call-graph={call_graph}/")
    run("taskset", "-c", "0", stress, "faults", "50000", "0")
    samples = daemon.snapshot().samples("faults")
    assert len(samples) == pytest.approx(50, abs=10)
    assert {sample["event"] for sample in samples} == {"page-faults"}
    assert sum(sample["stack"][-2:] == chain for sample in samples) >= len(samples) - 2


def test_untimed_events_keep_their_order_and_get_no_time(profd):
    daemon = profd("Event=cpu-clock", "Event=syscalls:sys_enter_close/time=0,call-graph=no/ "
                   "--filter 'fd >= 900000 && fd < 900100'")
    run("taskset", "-c", "0", sys.executable, "-c", """if True:
        import ctypes
        for fd in range(899990, 900110): ctypes.CDLL(None).close(fd)""")
    snapshot = daemon.snapshot()
    closes = [sample for sample in snapshot.samples() if sample["event"] != "cpu-clock"]
    assert [sample["fields"]["fd"] for sample in closes] == list(range(900000, 900100))
    assert {sample["time_ns"] for sample in closes} == {None}
    assert "untimed" in profview("script", snapshot)


def test_tracepoint_fields_are_kept_without_addresses(profd, stress):
    only_ours = """/call-graph=no/ --filter 'comm == "faults"'"""
    daemon = profd("Event=sched:sched_process_exec", "Event=syscalls:sys_enter_madvise",
                   f"Event=raw_syscalls:sys_exit{only_ours}",
                   f"Event=exceptions:page_fault_user{only_ours}")
    run(stress, "faults", "3", "0")
    samples = [sample for sample in daemon.snapshot().samples()
               if sample["executable"] == str(stress) and sample["fields"]]
    by_event = {sample["event"]: sample["fields"] for sample in samples}
    assert by_event["sched:sched_process_exec"]["filename"] == str(stress)
    assert by_event["exceptions:page_fault_user"]["address"] is None
    assert by_event["syscalls:sys_enter_madvise"]["len_in"] == os.sysconf("SC_PAGESIZE")
    assert not [value for sample in samples for value in sample["fields"].values()
                if isinstance(value, int) and abs(value) > 1 << 32]


def test_a_busy_event_does_not_evict_a_quiet_one(profd, stress, tmp_path):
    chain = compile_workload("chain.c", tmp_path / "chain")
    daemon = profd("HistorySize=256K", "Event=cpu-clock",
                   "Event=page-faults/period=1,call-graph=no/")
    run(chain, "quiet", "400")
    run(stress, "faults", "500000", "0")
    snapshot = daemon.snapshot()
    snapshot.assert_chain("quiet", "main;outer;inner;leaf")
    assert snapshot.path.stat().st_size < 320 * 1024
    clock, faults = (next(event for event in snapshot.info()["events"] if event["name"] == name)
                     for name in ("cpu-clock", "page-faults"))
    assert clock["cpus"][0]["start_ns"] < faults["cpus"][0]["start_ns"]


def test_a_pmu_event_by_its_terms(profd, stress):
    daemon = profd("Event=software/config=2,period=100,name=raw-faults/u")
    run(stress, "faults", "5000", "0")
    assert {sample["event"] for sample in daemon.snapshot().samples("faults")} == {"raw-faults"}


@pytest.mark.parametrize("event, words", [
    ("no-such-event", "no-such-event"), ("sched:no_such", "sched:no_such"),
    ("nopmu/event=1/", "nopmu"), ("software/config=9999/", "software/config=9999/"),
    ("sched:sched_switch --filter 'nonsense == 1'", "nonsense == 1")])
def test_an_event_that_the_machine_lacks_is_refused_by_name(tmp_path, event, words):
    need_root()
    done = run(PROFD, "--config", "/dev/null", "--socket", tmp_path / "s", "--set",
               f"Recorder.Event={event}", status=1)
    assert words in done.stderr
