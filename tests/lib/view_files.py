"""Snapshots with exactly the records that a test of profview needs."""

import json
import os

from harness import BUILD, Snapshot, json_lines, profview, run

SYNTHESIZE = BUILD / "tests/synthesize"
MS = 1_000_000
SECOND = 1000 * MS
START = 1_800_000_000 * SECOND  # 2027-01-15 08:00:00 UTC
PERIOD = 10 * MS
NOTES, CPU, EVENT, WAITS, SWITCHES = range(5)
FILE, KERNEL, JIT, TRUNCATED = range(1, 5)
LOSS, MARK, LATE_NAME, VITAL, CLOCK, OVER_BUDGET = range(1, 7)
UTC = {**os.environ, "TZ": "UTC", "LC_ALL": "C.UTF-8", "DEBUGINFOD_URLS": ""}

HOSTILE = ["semi;colon", "new\nline", "\x1b[31mred\x07", "</script><img src=x onerror=alert(1)>",
           "<!--<script>", 'quote"back\\slash', "# hash", " space (paren) ", "\u202eover名",
           "%s%n", "../../up", "x"]


def frame(name):
    if isinstance(name, dict):
        return name
    if name.endswith("_[k]"):
        return {"name": name[:-4], "kind": KERNEL, "path": "[kernel]", "offset": 4}
    return {"name": name, "kind": FILE, "path": "/opt/app", "offset": 0x1000 + len(name)}


def thread(comm, pid=100, **more):
    return {"comm": comm, "process": comm, "pid": pid, "tid": pid, **more}


def sample(ms, who, stack, **more):
    """STACK is a list of names or frames, or names separated by spaces."""
    names = stack.split() if isinstance(stack, str) else stack
    return {"time_ns": int(ms * MS), "thread": who, "stack": [frame(n) for n in names], **more}


def steady(who, stack, start_ms, end_ms, every_ms=10, **more):
    return [sample(ms, who, stack, **more) for ms in range(start_ms, end_ms, every_ms)]


def stream(samples, kind=CPU, name=None, **more):
    names = {CPU: "cpu-clock", WAITS: "waits", SWITCHES: "switches"}
    return {"id": kind, "kind": kind, "name": name or names[kind], "wall_offset_ns": START,
            "period": PERIOD if kind == CPU else 0,
            "samples": sorted(samples, key=lambda each: each["time_ns"]), **more}


def note(kind, ms, length_ms=0, **more):
    return {"kind": kind, "time_ns": ms * MS, "duration_ns": length_ms * MS, **more}


def notes(*rows):
    return {"id": 99, "kind": NOTES, "wall_offset_ns": START, "notes": list(rows)}


def listed(name, *spans_ms, kind="cpu"):
    """An entry of the header's `events`, with a span for each of two CPUs or one for both."""
    spans_ms = spans_ms * 2 if len(spans_ms) == 1 else spans_ms
    return {"name": name, "kind": kind, "timed": True,
            "cpus": [{"cpu": cpu, "start_ns": START + start * MS, "end_ns": START + end * MS}
                     for cpu, (start, end) in enumerate(spans_ms)]}


def write(path, *chunks, seconds=10, **header):
    end = START + seconds * SECOND
    header = {"host": "web1", "reason": "test", "cpus": 2, "start_ns": START, "end_ns": end,
              "trigger_ns": end, "pause_us": 42, **header}
    run(SYNTHESIZE, "--script", path, input=json.dumps({"header": header, "chunks": chunks}))
    return Snapshot(path)


def write_hostile(path):
    """Every kind of name is hostile. Each thread's samples alternate between two leaves."""
    samples = [sample(10 * turn + i / 10, thread(name, 100 + i, unit=name, container=name),
                      ["main", {**frame(name), "path": "/lib/" + name}, f"leaf{turn % 2}"])
               for turn in range(20) for i, name in enumerate(HOSTILE)]
    samples += steady(thread(HOSTILE[3], 103), ["main", *HOSTILE], 5000, 5300)
    for turn, each in enumerate(samples[-30:]):
        each["stack"].append(frame(f"leaf{turn % 2}"))
    waits = [sample(3000, thread(name, 100 + i), [name, "__x64_sys_flock_[k]"], value=300 * MS,
                    peer=thread(name)) for i, name in enumerate(HOSTILE)]
    words = [note(kind, 100, key=name, text=name) for name in HOSTILE for kind in (LOSS, MARK)]
    words += [note(OVER_BUDGET, 100, key=name, value=1 + (name == HOSTILE[3]),
                   text=json.dumps({"cgroup": name, "process": name})) for name in HOSTILE]
    return write(path, notes(*words), stream(samples), stream(waits, WAITS),
                 host=HOSTILE[2] + HOSTILE[3], reason="".join(HOSTILE))


def generate(path, *options):
    run(SYNTHESIZE, *options, path)
    return Snapshot(path)


def view(*arguments, **options):
    return profview(*arguments, env=UTC, **options)


def view_json(*arguments):
    return json.loads(view("--json", *arguments))


def view_lines(*arguments):
    return json_lines(view("--json", *arguments))
