"""profview on what the daemon really writes: several events, switches and overlapping files."""

import json
from collections import Counter

from harness import compile_workload, run
from view_files import view, view_json, view_lines


def test_overlapping_snapshots_merge_and_switches_give_exact_runs(profd, tmp_path):
    program = compile_workload("view_incident.c", tmp_path / "view-real")
    daemon = profd("SwitchEvents=yes", "Event=cpu-clock",
                   "Event=page-faults/period=1,call-graph=no/")
    run(program, "hog")
    first = daemon.snapshot()
    run(program, "hog")
    second = daemon.snapshot()

    ours = ["--comm", "view-real"]
    merged = view_lines("script", *ours, first, second)
    assert merged == view_lines("script", *ours, second)
    assert len(merged) > len(first.samples("view-real")) > 0
    times = [each["time_ns"] for each in merged]
    assert times == sorted(times) and len({each["event"] for each in merged}) == 2

    events = json.loads(view("export", "--format", "trace", *ours, first, second))["traceEvents"]
    microseconds = Counter()
    for event in events:
        microseconds[event.get("cat")] += event.get("dur", 0)
    # Each run burns half a second of CPU time. On a virtual machine it may be on a CPU for longer.
    assert microseconds["run"] > 0.9e6
    assert view_json("--sort", "comm", *ours, first, second)["cpu_ns"] > 0.5e9
