"""Measures profd, beside perf where perf has the same job. Run it on an otherwise idle machine."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from harm import CASES, measure_cases
from rig import (BUILD, PROFVIEW, ROOT, Word, background, build_workload, info, measure, perf,
                 profd, run, scratch, show, stacks_of, workload)

WORKLOADS = ("mix", "web", "database")
WARM_UP_SECONDS = 5
PERF_RING_SECONDS = 8.4  # What its 64 MiB a CPU hold at 999 Hz.


def ratio(what: str, ours: float, theirs: float, unit: str) -> None:
    show(what, f"{ours:.3g} {unit}; perf {theirs:.4g} {unit}; {theirs / ours:.0f}x")


def perf_times(path: Path) -> list[float]:
    lines = run("perf", "script", "-i", path, "-G", "-F", "cpu,time").splitlines()
    return [float(line.split()[1].rstrip(":")) for line in lines if line.startswith("[000]")]


def compare_files(ours: Path, theirs: Path) -> None:
    facts = info(ours)
    their_samples = len(run("perf", "script", "-i", theirs, "-G", "-F", "time").splitlines())
    packed = subprocess.run(["zstd", "-3", "-c", theirs], check=True, capture_output=True).stdout
    show("samples", f"{facts['samples']}; perf {their_samples}")
    show("stacks that reach their root", f"{facts['complete_stack_share']:.2%}")
    ratio("file, a sample (perf: after zstd -3)", ours.stat().st_size / facts["samples"],
          len(packed) / their_samples, "B")
    report = statistics.median(measure(PROFVIEW, "report", ours)[0] for _ in range(5))
    their_report = measure("perf", "report", "-i", theirs, "--stdio", "--no-inline")[0]
    ratio("report, for profd's number of samples", report * 1e3,
          their_report * 1e3 * facts["samples"] / their_samples, "ms")
    their_unwinding = measure("perf", "script", "-i", theirs, "--no-inline")[0]
    show("perf script, a sample", f"{their_unwinding / their_samples * 1e6:.0f} us")


def side_by_side() -> None:
    """Both recorders on the same seconds of each workload, at 999 Hz."""
    for name in WORKLOADS:
        print(f" {name}")
        with ExitStack() as recorders:
            with background(workload(name)):
                time.sleep(WARM_UP_SECONDS)
                peer = recorders.enter_context(perf())
                time.sleep(1)
                daemon = recorders.enter_context(profd("Frequency=999"))
                time.sleep(PERF_RING_SECONDS)
                ours, our_seconds = daemon.snapshot()
                theirs, their_seconds = peer.snapshot()
                time.sleep(0.5)
                following = peer.snapshot()[0]
            ratio("trigger to file (perf: not synced)", our_seconds * 1e3, their_seconds * 1e3,
                  "ms")
            ratio("gap in the recording", info(ours)["pause_us"],
                  (min(perf_times(following)) - max(perf_times(theirs))) * 1e6, "us")
            compare_files(ours, theirs)


def cost() -> None:
    """CPU time of the daemon and its child, once warm."""
    with profd() as daemon:
        time.sleep(WARM_UP_SECONDS)
        show("idle machine, defaults", f"{daemon.machine_share(20):.3%} of the machine")
    for name in WORKLOADS:
        with background(workload(name)):
            with profd() as daemon:
                time.sleep(3 * WARM_UP_SECONDS)
                show(f"{name}, defaults", f"{daemon.machine_share(20):.3%} of the machine, "
                     f"{daemon.mebibytes():.1f} MiB")
            with profd("Frequency=999") as daemon:
                time.sleep(WARM_UP_SECONDS)
                seconds, samples = daemon.cpu_seconds(), daemon.status()["samples"]
                resolving = daemon.resolver_seconds()
                time.sleep(10)
                scale = 1e6 / (daemon.status()["samples"] - samples)
                show(f"{name}, 999 Hz, ring to history",
                     f"{(daemon.cpu_seconds() - seconds) * scale:.1f} us a sample, of which "
                     f"{(daemon.resolver_seconds() - resolving) * scale:.1f} to unwind and name")


def pauses() -> None:
    """The longest pause of a ring in each of 100 snapshots, and loss at a high rate, under mix."""
    with background(workload("mix")):
        with profd() as daemon:
            snapshots = []
            for _ in range(100):
                time.sleep(0.1)
                snapshots.append(daemon.snapshot()[0])
            micros = sorted(info(snapshot)["pause_us"] for snapshot in snapshots)
            show("pause", f"median {micros[49]} us, p95 {micros[94]} us")
        with profd("Frequency=4999") as daemon:
            time.sleep(15)
            facts = info(daemon.snapshot()[0])
            show("lost at 4,999 Hz", f"{facts['lost_samples']} of {facts['samples']}; "
                 f"{facts['complete_stack_share']:.2%} of stacks complete")


def hard_cases() -> None:
    """Ten seconds of each at default settings, beside a bystander that should keep its stacks."""
    with scratch() as folder:
        stress = build_workload(ROOT / "tests/workloads/stress.c", folder)
        chain = build_workload(ROOT / "tests/workloads/chain.c", folder)
        with background(stress, "sleepers", "2000", "60") as sleepers:
            assert sleepers.stdout and sleepers.stdout.readline()
            with profd() as daemon:
                show("start with 2,000 processes", f"recording after {daemon.start_seconds:.2f} s, "
                     f"first snapshot {daemon.snapshot()[1]:.2f} s later")
        cases: dict[str, list[Word]] = {
            "fork storm": [stress, "forks", "0", "60"],
            "clang": [workload("clang")],
            "Chromium": [workload("chromium")],
            "10,000 threads": [stress, "threads", "10000", "60"],
            "50,000 mappings": [stress, "mappings", "50000", "60"],
            "mmap in a loop": [stress, "remapping", "1000", "60"],
        }
        for name, command in cases.items():
            time.sleep(1)
            with profd() as daemon, background(chain, "bystander", "60000"), background(*command):
                share, memory = daemon.machine_share(10), daemon.mebibytes()
                path, seconds = daemon.snapshot()
                facts = info(path)
                stacks = [";".join(stack) for stack in stacks_of(path, "bystander")]
            whole = sum("main;outer;inner;leaf" in stack for stack in stacks) / len(stacks)
            show(name, f"{share:.2%} of the machine, {memory:.0f} MiB, snapshot "
                 f"{seconds * 1e3:.0f} ms, {facts['lost_samples']} lost, "
                 f"{facts['complete_stack_share']:.1%} complete, bystander {whole:.1%}")


def waits() -> None:
    """What recording waits costs programs that switch a lot."""
    print(run(sys.executable, "-B", ROOT / "tests/bench/waits_cost.py"), end="")


def large_file() -> None:
    """A synthetic snapshot of 10 million samples."""
    with scratch() as folder:
        run(BUILD / "tests/synthesize", "--samples", "10000000", "--cpus", "128", folder / "large")
        seconds, memory = measure(PROFVIEW, "report", folder / "large")
        show("report", f"{seconds:.2f} s, {memory:.0f} MiB")


def large_host() -> None:
    """Samples of mix, dealt onto 128 rings at 99 Hz each and read by the real pipeline."""
    with background(workload("mix")):
        for line in run(BUILD / "tests/bench/replay_rings", "128", "30").splitlines():
            show(*line.split(": ", 1))


def full_history() -> None:
    """A whole history at default settings under mix. It takes 16 minutes."""
    with background(workload("mix")), profd() as daemon:
        for minute in range(1, 17):
            share = daemon.machine_share(60)
            show(f"minute {minute}", f"{daemon.mebibytes():.1f} MiB, {share:.3%} of the machine")
        snapshots = [daemon.snapshot() for _ in range(5)]
        path, seconds = snapshots[0][0], sorted(seconds for _, seconds in snapshots)
        show("snapshot", f"median {seconds[2] * 1e3:.0f} ms, worst {seconds[4] * 1e3:.0f} ms, "
             f"{info(path)['samples']} samples, {path.stat().st_size / 1e6:.2f} MB")
        show("stacks that reach their root", f"{info(path)['complete_stack_share']:.2%}")
        changes = json.loads(run(PROFVIEW, "report", "--json", path))["changes"]
        show("changes reported in this steady load", str(len(changes)))


def harm() -> None:
    """Each hostile workload beside a bystander, and then all together. About 5 minutes."""
    measure_cases([word for word in sys.argv[1:] if word in CASES] or CASES)


def main() -> None:
    usual: list[Callable[[], None]] = [side_by_side, cost, pauses, hard_cases, waits,
                                       large_file, large_host]
    parts = {part.__name__.replace("_", "-"): part for part in [*usual, full_history, harm]}
    names = sys.argv[1:]
    if "harm" in names:
        names = [name for name in names if name not in CASES]
    if not set(names) <= set(parts):
        sys.exit(f"usage: ./run bench [{' | '.join(parts)}]...\n"
                 f"       ./run bench harm [{' | '.join(CASES)}]...")
    for part in [parts[name] for name in names] or usual:
        print(part.__doc__, flush=True)
        part()


if __name__ == "__main__":
    main()
