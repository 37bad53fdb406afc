"""Exports, in the tools that they are for or against their formats' documents."""

import json
import re
from collections import Counter, defaultdict

import pytest

from harness import run
from view_files import (EVENT, MARK, MS, PERIOD, SWITCHES, VITAL, WAITS, generate, note,
                        notes, sample, steady, stream, thread, view, write, write_hostile)

WEB = thread("web", 100)


@pytest.fixture(scope="module", params=["busy", "hostile"])
def file(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "f.profsnap"
    return generate(path, "--samples", 1500) if request.param == "busy" else write_hostile(path)


@pytest.fixture
def stalled(tmp_path):
    waits = [sample(800, WEB, "main save flock_[k]", value=300 * MS)]
    switches = [sample(1, WEB, ""), sample(3.5, WEB, "", flags=3)]
    words = notes(note(MARK, 9, text="deploy"), note(VITAL, 0, 1000, key="run_queue", value=3))
    return write(tmp_path / "f", words, stream(steady(WEB, "main f", 10, 500)),
                 stream(waits, WAITS), stream(switches, SWITCHES))


def export(file, name, *options):
    output = file.path.with_suffix("." + name)
    view("export", "--format", name, "-o", output, *options, file)
    return output


def plain(name):
    return name.removesuffix("_[k]")


def printable(name):
    return re.sub("[\x00-\x1f\u202e]",
                  lambda match: "".join(f"\\x{byte:02x}" for byte in match[0].encode()), name)


def pprof(*arguments):
    return run("go", "tool", "pprof", *arguments).stdout


def test_pprof_has_every_sample_its_function_and_its_labels(file):
    samples, profile = file.samples(), export(file, "pprof")
    top = pprof("-top", "-nodefraction=0", "-nodecount=0", "-sample_index=samples", profile)
    flat = re.findall(r"^ *([1-9]\d*)(?: +\S+){4}  (.*)$", top, re.M)
    assert {name: int(count) for count, name in flat} == Counter(s["stack"][-1] for s in samples)
    assert "samples/count cpu/nanoseconds" in pprof("-raw", profile)
    total = re.search(r"Total samples = ([\d.]+)ms", pprof("-top", "-unit=ms", profile))
    assert float(total[1]) == pytest.approx(sum(each["period"] for each in samples) / MS, abs=1)
    tags = pprof("-tags", "-sample_index=samples", profile)
    for label, key in (("host", "host"), ("unit", "unit"), ("thread", "comm")):
        assert f"{label}: Total {sum(1 for each in samples if each[key])}.0" in tags


def test_perf_reads_every_stack_without_the_binaries(file):
    samples, data = file.samples(), export(file, "perf")
    script = run("perf", "script", "-i", data, "-F", "tid,time,ip,sym", "--ns")
    read = [(*map(int, re.match(r" *(\d+) +(\d+)\.(\d+):", block).groups()),
             re.findall(r"\n\t *\w+ (.*)", block)[::-1])
            for block in script.stdout.split("\n\n") if block]
    assert read == [(each["tid"], *divmod(each["time_ns"], 10**9),
                     [printable(plain(name)) for name in each["stack"]]) for each in samples]
    report = run("perf", "report", "-i", data, "--stdio", "--no-children", "-g", "none", "-n",
                 "--sort", "comm")
    rows = re.findall(r"^ +[\d.]+% +(\d+)  ", report.stdout, re.M)
    assert sorted(map(int, rows)) == sorted(Counter(each["comm"] for each in samples).values())
    assert script.stderr == report.stderr == ""


def test_perf_and_pprof_take_other_events_and_waits(stalled, tmp_path):
    off_cpu = export(stalled, "pprof", "--event", "waits")
    assert re.search(r"300ms .* flock_\[k\]", pprof("-top", off_cpu))
    faults = write(tmp_path / "g",
                   stream([sample(1, WEB, "f", value=7)], EVENT, "faults", untimed=1))
    assert run("perf", "script", "-i", export(faults, "perf")).stdout.split()[:5] == [
        "web", "100", "[000]", "7", "faults:"]


def gecko_rows(table):
    assert all(len(row) == len(table["schema"]) for row in table["data"])
    return [{name: row[i] for name, i in table["schema"].items()} for row in table["data"]]


def gecko_stacks(gecko_thread):
    """The names of each row of the stack table, whose prefixes must come first."""
    frames, stacks = gecko_rows(gecko_thread["frameTable"]), []
    for row in gecko_rows(gecko_thread["stackTable"]):
        location = gecko_thread["stringTable"][frames[row["frame"]]["location"]]
        callers = () if row["prefix"] is None else stacks[row["prefix"]]
        stacks.append((*callers, location[:location.rindex(" (in ")]))
    return stacks


def test_firefox_has_every_sample_in_its_threads_tables(file):
    profile, read = json.loads(export(file, "firefox").read_text()), Counter()
    assert {"version", "interval", "startTime", "shutdownTime", "categories", "markerSchema",
            "stackwalk", "processType"} <= profile["meta"].keys()
    assert profile["libs"] == profile["pausedRanges"] == profile["processes"] == []
    for each in profile["threads"]:
        stacks, rows = gecko_stacks(each), gecko_rows(each["samples"])
        assert [row["time"] for row in rows] == sorted(row["time"] for row in rows)
        read.update((each["tid"], each["name"], stacks[row["stack"]]) for row in rows)
    assert read == Counter((each["tid"], each["comm"], tuple(map(plain, each["stack"])))
                           for each in file.samples())


def test_firefox_has_waits_as_markers_with_stacks(stalled):
    profile = json.loads(export(stalled, "firefox").read_text())
    (web,) = profile["threads"]
    wait, mark = gecko_rows(web["markers"])
    assert profile["meta"]["interval"] == PERIOD / MS
    assert (wait["startTime"], wait["endTime"], wait["phase"]) == (500, 800, 1)
    (cause,) = gecko_rows(wait["data"]["stack"]["samples"])
    assert gecko_stacks(web)[cause["stack"]] == ("main", "save", "flock")
    assert (mark["phase"], mark["data"]["name"]) == (0, "deploy")


def test_trace_has_an_event_for_each_sample_and_none_overlap(file):
    events = json.loads(export(file, "trace").read_text())["traceEvents"]
    assert all({"ph", "pid", "tid", "name"} <= event.keys() for event in events)
    assert Counter((e["tid"], e["name"], e["args"]["stack"]) for e in events
                   if e.get("cat") == "sample") == Counter(
        (each["tid"], each["stack"][-1], " > ".join(each["stack"])) for each in file.samples())
    ends = defaultdict(float)
    for event in (event for event in events if event["ph"] == "X"):
        assert event["ts"] >= ends[event["tid"]] - 1e-4 and event["dur"] >= 0
        ends[event["tid"]] = event["ts"] + event["dur"]
    names = {event["args"]["name"] for event in events if event["name"] == "thread_name"}
    assert names == {each["comm"] for each in file.samples()}


def test_trace_has_waits_switches_marks_and_vital_signs(stalled):
    events = json.loads(export(stalled, "trace").read_text())["traceEvents"]
    assert {(e["cat"], e["ph"], e["name"], e["ts"], e.get("dur")) for e in events
            if e.get("cat", "sample") != "sample"} == {
        ("wait", "X", "wait: sleeping", 500_000, 300_000), ("run", "X", "web", 1000, 2500),
        ("mark", "i", "deploy", 9000, None), ("vital", "C", "run_queue", 0, None)}
