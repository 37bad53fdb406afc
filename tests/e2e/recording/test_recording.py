"""The main job: what a snapshot holds of the past."""

import os
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from harness import Snapshot, assert_chain, compile_workload, run, wait_until

CHAIN = "main;outer;inner;leaf"
SECOND = 10**9


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return compile_workload("chain.c", tmp_path_factory.mktemp("chain") / "chain")


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def test_a_dead_and_deleted_service_keeps_its_stacks_and_not_its_secrets(profd, tmp_path):
    program = compile_workload("service.c", tmp_path / "old-service")
    secrets = [os.urandom(12).hex() for _ in range(3)]
    with running(program, secrets[0], env={"TOKEN": secrets[1]}, stdin=subprocess.PIPE) as service:
        service.stdin.write(secrets[2].encode() + b"\n")
        service.stdin.flush()
        daemon = profd("RingSize=1M")  # 0.3 s
        time.sleep(2)
    program.unlink()
    snapshot = daemon.snapshot()
    snapshot.assert_chain("old-service", "_start;[^;]+;[^;]+;main;serve;handle_request")
    times = [sample["time_ns"] for sample in snapshot.samples("old-service")]
    assert times[-1] - times[0] > 1.5 * SECOND
    contents = run("zstd", "-dc", snapshot).stdout
    assert "handle_request" in contents
    assert not [secret for secret in secrets if secret in contents]


def test_a_process_whose_main_thread_left_before_the_start(profd, tmp_path):
    program = compile_workload("life.c", tmp_path / "life")
    with running(program, "main-exits", "survivor", stdin=subprocess.PIPE) as process:
        wait_until(lambda: ") Z " in open(f"/proc/{process.pid}/stat").read())
        program.unlink()
        daemon = profd("Frequency=999")
        daemon.snapshot()
        process.communicate()
    daemon.snapshot().assert_chain("survivor", "outlive_main;leaf")


def test_a_snapshot_consumes_nothing_and_describes_itself(profd, chain):
    before = time.time_ns()
    daemon = profd("Frequency=999")
    run(chain, "incident", "100")
    first = daemon.snapshot("--reason", "it's\nslow \x1b[31m")
    after = time.time_ns()
    daemon.process.send_signal(signal.SIGUSR2)
    second = wait_until(lambda: set(daemon.snapshot_dir.glob("*.profsnap")) - {first.path}).pop()

    first.assert_chain("incident", CHAIN, least=50)
    assert Snapshot(second).samples("incident") == first.samples("incident")
    assert Snapshot(second).info()["reason"] == "SIGUSR2"
    run("zstd", "-t", first)
    assert first.path.stat().st_mode & 0o777 == 0o640
    info, samples = first.info(), first.samples()
    assert (info["reason"], info["host"]) == ("it's\nslow \x1b[31m", os.uname().nodename)
    assert info["samples"] == len(samples) == first.folded().total()
    assert before <= info["start_ns"] <= samples[0]["time_ns"]
    assert samples[-1]["time_ns"] <= info["end_ns"] <= after
    assert info["pause_us"] > 0
    build_id = run("readelf", "-n", chain).stdout.split("Build ID: ")[1].split()[0]
    assert build_id in [module["build_id"] for module in info["modules"]]


def test_a_sample_says_who_it_was(profd, chain):
    daemon = profd("Frequency=999")
    with chain.open("rb") as program:
        run(f"/proc/self/fd/{program.fileno()}", "someone", user=4321, pass_fds=[program.fileno()])
    own_cgroups = [line.rstrip().split(":", 2)[2] for line in open("/proc/self/cgroup")]
    sample = daemon.snapshot().samples("someone")[10]
    assert (sample["uid"], sample["executable"]) == (4321, str(chain))
    assert sample["cgroup"] in own_cgroups


def test_last_and_history_cut_off_the_older_past(profd, chain):
    long, short = profd("Frequency=999"), profd("Frequency=999", "History=2s")
    run(chain, "earlier")
    time.sleep(2.1)
    run(chain, "later")
    for snapshot in (long.snapshot("--last", "2s"), short.snapshot()):
        assert snapshot.samples("later") and not snapshot.samples("earlier")
        info = snapshot.info()
        assert 2 * SECOND <= info["end_ns"] - info["start_ns"] < 3 * SECOND
    assert long.snapshot().samples("earlier")


@pytest.mark.plain_only
def test_a_stopped_daemon_has_the_newest_samples_and_reports_the_gap(profd, chain):
    daemon = profd()
    with running("taskset", "-c", "0", chain, "steady", "60000"):
        time.sleep(0.5)
        with stopped(daemon.process):
            stop_ns = time.time_ns()
            time.sleep(10)
            go_ns = time.time_ns()
        snapshot = daemon.snapshot()
    gap = max((loss for loss in snapshot.info()["losses"] if loss["cpu"] == 0),
              key=lambda loss: loss["count"])
    assert "overwritten" in gap["cause"]
    assert gap["start_ns"] <= stop_ns and go_ns - 2 * SECOND < gap["end_ns"] < go_ns
    assert gap["count"] == pytest.approx((gap["end_ns"] - gap["start_ns"]) / SECOND * 99, rel=0.2)
    newest = [sample for sample in snapshot.samples("steady")
              if gap["end_ns"] <= sample["time_ns"] <= go_ns]
    assert len(newest) >= 5 and CHAIN in ";".join(newest[-1]["stack"])


def test_lost_process_records_are_reported_and_made_good(profd, chain, tmp_path):
    stress = compile_workload("stress.c", tmp_path / "stress")
    daemon = profd("Frequency=999")
    daemon.snapshot()
    with stopped(daemon.process):
        run("taskset", "-c", "0", stress, "mappings", "20000", "0")
        late = subprocess.Popen(["taskset", "-c", "0", chain, "unannounced", "2000"])
        time.sleep(1)
    late.wait()
    snapshot = daemon.snapshot()
    assert "side-band" in [loss["event"] for loss in snapshot.info()["losses"]]
    # If only some of its execs were lost, nothing vouches for its samples before the scan.
    stacks = snapshot.folded("unannounced")
    assert_chain(Counter({stack: count for stack, count in stacks.items()
                          if not re.fullmatch(r"unannounced;\[truncated](;.*_\[k])?", stack)}),
                 CHAIN, least=100)


@pytest.mark.plain_only
def test_repeated_loss_of_process_records_does_not_cost_others_their_stacks(profd, chain, tmp_path):
    stress = compile_workload("stress.c", tmp_path / "stress")
    with running(chain, "bystander", "60000"):
        daemon = profd("Frequency=499")
        for _ in range(10):
            with stopped(daemon.process):
                run("taskset", "-c", "0", stress, "mappings", "6000", "0")
            time.sleep(0.05)
        snapshot = daemon.snapshot()
    assert "side-band" in [loss["event"] for loss in snapshot.info()["losses"]]
    snapshot.assert_chain("bystander", CHAIN, share=0.98)


def test_a_file_system_can_be_unmounted_soon_after_its_last_process(profd, chain, tmp_path):
    (tmp_path / "mount").mkdir()
    (tmp_path / "bound").mkdir()
    daemon = profd("Frequency=999")
    with running(chain, "original", "60000"):
        run("unshare", "--mount", "sh", "-euc", """
            mount -t tmpfs tmpfs mount; cp "$1" mount; mount --bind "${1%/*}" bound
            mount/chain mounted; bound/chain bound; sleep 2; umount mount bound""", "-", chain,
            cwd=tmp_path)
    daemon.snapshot().assert_chain("mounted", CHAIN)


def test_a_bpf_program_that_came_and_went_is_named(profd, tmp_path):
    # The kernel's announcement to each listener but the first is too long.
    daemons = [profd("Frequency=999"), profd("Frequency=999")]
    for daemon in daemons:
        daemon.snapshot()
    run(compile_workload("stress.c", tmp_path / "stress"), "bpf", "200000", "0")
    for daemon in daemons:
        daemon.snapshot().assert_chain("bpf", r"main;run_bpf;.*;bpf_prog_\w+_multiply_\[k\]",
                                       share=0.8)
