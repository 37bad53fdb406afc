"""What snapshots of tests/workloads/waiter.c must show, on the host and in the guest."""

import json
import re
from collections import defaultdict

from harness import json_lines, profview

# For each thread of the scene "kinds": its state, and a kernel function that it waits in.
KINDS = {
    "mutex": ("sleeping", "futex"),
    "flock": ("sleeping", "flock"),
    "pipe": ("sleeping", "pipe_read"),
    "socket": ("sleeping", "unix_stream"),
    "fault": ("sleeping", "handle_mm_fault"),
    "vfork": ("uninterruptible", "clone"),
}


def waits_of(snapshot, *options):
    return json_lines(profview("waits", "--json", *options, snapshot))


def only(waits, comm):
    """The thread's one wait, leaving aside those for a busy machine's CPU."""
    [wait] = [wait for wait in waits if wait["comm"] == comm and wait["state"] != "preempted"]
    return wait


def assert_stack(wait, pattern):
    """The stack reaches its root, passes PATTERN, and shows nothing of how it was taken."""
    stack = ";".join(wait["stack"])
    assert not stack.startswith("[truncated]") and re.search(f";{pattern}", stack), stack
    assert not re.search("bpf|irq_work|finish_task_switch", stack), stack


def check_kinds(blocked, released, has_wakers):
    """Takes the scene's waits from a snapshot made during them, and from one made after."""
    for comm, (state, function) in KINDS.items():
        during, after = only(blocked, comm), only(released, comm)
        for wait in during, after:
            assert_stack(wait, rf"play;on_{comm};.*{function}\w*_\[k]")
            assert (wait["state"], wait["routine"]) == (state, False), wait
        assert during["ongoing"] and not after["ongoing"] and during["waker"] is None
        assert abs(during["start_ns"] - after["start_ns"]) < 1000
        assert 100e6 <= during["duration_ns"] < after["duration_ns"]
        if has_wakers and comm != "vfork":
            assert (after["waker"]["tid"], after["waker"]["comm"]) == (after["pid"], "waiter")


def check_deadlock(waits):
    for comm, function in ("first", "lock_a_then_b"), ("second", "lock_b_then_a"):
        wait = only([wait for wait in waits if wait["ongoing"]], comm)
        assert_stack(wait, rf"play;{function};.*mutex_lock.*futex")


def trace_events(snapshot, *options):
    return json.loads(profview("export", "--format", "trace", *options, snapshot))["traceEvents"]


def vital_signs(snapshot):
    signs = defaultdict(list)
    for event in trace_events(snapshot):
        if event.get("cat") == "vital":
            signs[event["name"]].append(event["args"]["value"])
    return signs
