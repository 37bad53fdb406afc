"""No workload makes the daemon large, or costs a bystander its samples, names, stacks or stalls."""

import os

import pytest

import tenants
from harm_checks import stacks_of
from harness import json_lines, profview, read_proc, read_threads
from rig import sum_of
from tenants import BYSTANDER_UID, HOG_UID, Tenant
from wait_checks import waits_of


def assert_harmless(stage):
    stage.run_bystander()
    snapshot = stage.assert_bystander_whole()
    stage.assert_daemon_small()
    return snapshot


@pytest.mark.parametrize("hog", [
    pytest.param("unmapped-ranges", marks=pytest.mark.plain_only),
    pytest.param("live-mappings", marks=pytest.mark.plain_only),
    "thread-storm", "rename-storm", "touched-binary", "hung-tmp",
])
def test_a_hog_harms_neither_the_daemon_nor_a_later_program(stage, hog):
    stage.record()
    stage.start_hog(hog)
    assert_harmless(stage)


def test_a_hog_that_overflows_the_side_band_leaves_a_living_program_its_stacks(stage):
    """What a program does just before it ends can't be had from /proc, so this one goes on."""
    stage.record()
    stage.start_hog("long-paths")
    stage.start(tenants.bystander(rounds=1000, compute_ms=150, stall_ms=150), tenants.BYSTANDER_UID)
    assert tenants.whole_share(stage.await_stacks(tenants.BYSTANDER_COMM)) >= 0.9
    stage.assert_daemon_small()


def test_a_thousand_deep_blocked_threads_do_not_spoil_a_snapshot(stage):
    stage.record()
    hog = stage.start_hog("blocked-threads")
    snapshot = assert_harmless(stage)
    assert any(wait["ongoing"] and "descend" in wait["stack"]
               for wait in waits_of(snapshot, "--pid", hog.pid))


def named_workers(snapshot, uid):
    samples = json_lines(profview("script", "--json", "--comm", "generated", snapshot))
    return {sample["pid"] for sample in samples
            if sample["uid"] == uid and "hot_function" in sample["stack"]}


def test_workers_with_big_jit_maps_and_a_jit_beside_them_all_get_names(stage):
    stage.record()
    hog = stage.start_hog("big-jit-maps")
    workers = set(map(int, read_proc(hog.pid, f"task/{hog.pid}/children").split()))
    assert workers
    stage.start_until_ready(Tenant("exec generated workers 1 400000 hot_function"), BYSTANDER_UID)
    stage.snapshot_when(lambda snapshot: named_workers(snapshot, BYSTANDER_UID))
    stage.snapshot_when(lambda snapshot: named_workers(snapshot, HOG_UID) == workers)
    stage.assert_daemon_small()


def test_files_are_not_parsed_at_the_daemons_priority(stage):
    stage.record()
    stage.run_bystander()
    stage.assert_bystander_whole()
    [resolver] = stage.daemon.children()
    for tid, _ in read_threads(resolver, "comm"):
        assert os.getpriority(os.PRIO_PROCESS, tid) >= 0


def test_deep_stacks_that_never_repeat_leave_a_readable_snapshot(stage):
    stage.record("Frequency=1999", "RingSize=128M")
    stage.run_bystander()
    stage.start_hog("new-stacks").kill()
    snapshot = stage.assert_bystander_whole()
    profview("verify", snapshot)
    assert snapshot.info()["intact"]
    assert stacks_of(snapshot, "--comm", "evaluator", "--limit", 1)


@pytest.mark.plain_only
def test_reloads_with_new_rates_do_not_grow_the_daemon(stage):
    config = stage.folder / "profd.conf"
    config.touch()
    # The samples of old rates soon expire, and then nothing of them need stay.
    stage.record("History=1s", "Waits=no", config=config)
    stage.start(tenants.bystander(rounds=1, compute_ms=600000, stall_ms=1), BYSTANDER_UID)
    pid = stage.daemon.process.pid

    def size_after_reloads(frequencies):
        for frequency in frequencies:
            config.write_text(f"[Recorder]\nFrequency={frequency}\n")
            stage.daemon.ctl("reload")
        assert stage.daemon.snapshot().info()["intact"]
        heap_kib = sum_of(r"^RssAnon:\s+(\d+)", read_proc(pid, "status"))
        return heap_kib, len(os.listdir(f"/proc/{pid}/fd"))

    heap_kib, descriptors = size_after_reloads(range(400, 450))
    later_heap_kib, later_descriptors = size_after_reloads(range(450, 750))
    assert later_heap_kib - heap_kib < 3072
    # One a reload would be a leak. A few are the files of whatever else the machine has started.
    assert later_descriptors - descriptors < 300
