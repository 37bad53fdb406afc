"""Time that was evicted, lost or never recorded is not idle time, for any command."""

import gzip
import json

import pytest

from harness import PROFVIEW, run
from view_files import (CLOCK, EVENT, LOSS, MS, SECOND, START, UTC, WAITS, generate, listed, note,
                        notes, sample, steady, stream, thread, view, view_json, write)

WEB = thread("web", 100)
DB = thread("db", 200)
WHOLE = (0, 60_000)


def web(start_ms, end_ms, every_ms=20, **more):
    """Half a CPU, at the usual period."""
    return steady(WEB, "main serve", start_ms, end_ms, every_ms, **more)


def minute(folder, *chunks, name="f", **header):
    return write(folder / f"{name}.profsnap", *chunks, seconds=60, **header)


def evicted(folder, extra=()):
    minute(folder, stream([*web(45_000, 60_000), *extra]),
           events=[listed("cpu-clock", (45_000, 60_000)), listed("waits", WHOLE, kind="waits")])


def lost(folder, extra=(), **loss):
    minute(folder, notes(note(LOSS, 0, 45_000, **loss)), stream([*web(45_000, 60_000), *extra]),
           events=[listed("cpu-clock", WHOLE)])


def not_running(folder, extra=()):
    lost(folder, extra, text="profd was not running")


def lost_and_counted(folder, extra=()):
    lost(folder, extra, key="cpu-clock", value=2250)


def between_files(folder, extra=()):
    write(folder / "a.profsnap", seconds=0, events=[listed("cpu-clock", (0, 0))])
    minute(folder, stream([*web(45_000, 60_000), *extra]), start_ns=START + 45 * SECOND,
           events=[listed("cpu-clock", (45_000, 60_000))])


def removed_by_a_reload(folder, extra=()):
    minute(folder, stream([*web(45_000, 60_001), *extra]),
           events=[listed("waits", WHOLE, kind="waits")])


def clock_set_forward(folder, extra=()):
    minute(folder, notes(note(CLOCK, 45_000, value=45 * SECOND)),
           stream([*web(45_000, 60_000), *extra]), events=[listed("cpu-clock", (44_999, 60_000))])


# In each, only the last 15 of 60 seconds were recorded.
LATE_RECORDS = pytest.mark.parametrize("make", [
    evicted, not_running, lost_and_counted, between_files, removed_by_a_reload, clock_set_forward])


def gaps(facts):
    return [(round((gap["start_ns"] - START) / SECOND), round((gap["end_ns"] - START) / SECOND),
             round(gap["recorded_share"], 1)) for gap in facts["unrecorded"]]


def diff_row(*arguments):
    (row,) = view_json("diff", "--sort", "process", *arguments)["rows"]
    return round(row["before"], 2), round(row["after"], 2), row["significant"]


@LATE_RECORDS
def test_a_steady_process_is_no_change(tmp_path, make):
    make(tmp_path)
    screen = view_json(tmp_path)
    assert screen["changes"] == [] and gaps(screen) == [(0, 45, 0)]
    assert screen["recorded_ns"] == pytest.approx(15 * SECOND, rel=0.001)
    assert screen["timeline"][0] is None and screen["timeline"][-1] > 0
    assert diff_row("--time", "08:00:50..08:00:55", tmp_path) == (0.5, 0.5, False)
    text = view(tmp_path)
    assert "25% of what there was" in text and "100.0% ?????" in text
    assert "(45.0 s): not recorded" in text and "(45.0 s): not recorded" in view("info", tmp_path)


@LATE_RECORDS
def test_a_burst_is_measured_against_recorded_time(tmp_path, make):
    make(tmp_path, web(50_000, 51_000, 5, cpu=1))
    (change,) = view_json(tmp_path)["changes"]
    assert abs(change["start_ns"] - START - 50 * SECOND) <= 100 * MS
    assert change["cpus"] == pytest.approx(2.5, rel=0.05)
    assert change["usual_cpus"] == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("command", ["script", "samples", "export", "report --sort time",
                                     "report --callees"])
def test_listings_say_what_time_they_lack(tmp_path, command):
    evicted(tmp_path)

    def remarks(*more):
        return run(PROFVIEW, *command.split(), *more, tmp_path, env=UTC).stderr

    assert "cpu-clock 08:00:00.000..08:00:45.000 (45.0 s): not recorded" in remarks()
    assert "was not recorded there" in remarks("--time", "08:00:10..08:00:20")
    assert remarks("--last", "10s") == ""


def test_exports_mark_the_gap(tmp_path):
    evicted(tmp_path)
    for name in "trace", "firefox", "pprof":
        view("export", "--format", name, "-o", tmp_path / name, tmp_path)
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert [(it["ts"], it["dur"]) for it in events if it.get("cat") == "gap"] == [(0, 45e6)]
    (only,) = json.loads((tmp_path / "firefox").read_text())["threads"]
    assert [marker[1:3] for marker in only["markers"]["data"]] == [[0, 45_000]]
    profile = gzip.decompress((tmp_path / "pprof").read_bytes())
    # Field 10, the duration, is the varint of 15 s and the last nanosecond.
    assert b"\x50\x81\xac\xc7\xf0\x37" in profile and b"not recorded" in profile


def test_a_window_may_reach_outside_the_record_but_not_lie_there(tmp_path):
    evicted(tmp_path)
    assert view_json("--time", "07:50..08:10", tmp_path)["changes"] == []
    assert diff_row("--time", "08:00:55..08:10", "--baseline", "07:00..08:00:50",
                    tmp_path) == (0.5, 0.5, False)
    done = run(PROFVIEW, "diff", "--time", "08:00:10..08:00:20", tmp_path, env=UTC, status=1)
    assert "no time was recorded" in done.stderr


def test_a_quiet_start_that_was_recorded_is_idle(tmp_path):
    minute(tmp_path, stream(web(45_000, 60_000)), events=[listed("cpu-clock", WHOLE)])
    screen = view_json(tmp_path)
    assert len(screen["changes"]) == 1 and screen["unrecorded"] == []


@pytest.mark.parametrize("old_period_ms", [1, 100])
def test_a_change_of_rate_is_no_change(tmp_path, old_period_ms):
    old = stream(web(0, 20_000, 2 * old_period_ms), id=7, period=old_period_ms * MS)
    minute(tmp_path, notes(note(LOSS, 20_000, 5, text="reload")), old, stream(web(20_005, 60_000)),
           events=[listed("cpu-clock", (20_005, 60_000))])
    screen = view_json(tmp_path)
    assert screen["changes"] == [] and screen["unrecorded"] == []
    assert diff_row("--time", "08:00:20..", tmp_path) == (0.5, 0.5, False)


def test_each_event_has_its_own_recorded_time(tmp_path):
    faults = stream(steady(DB, "f", 0, 20_000), EVENT, "page-faults", period=1)
    minute(tmp_path, notes(note(LOSS, 20_000, 5)), stream(web(45_000, 60_000)), faults,
           events=[listed("cpu-clock", (45_000, 60_000))])
    assert {each["event"]: gaps(each) for each in view_json("info", tmp_path)["coverage"]} == {
        "cpu-clock": [(0, 45, 0)], "page-faults": [(20, 60, 0)]}
    assert view_json("--event", "page-faults", tmp_path)["changes"] == []
    assert diff_row("--event", "page-faults", "--time", "..08:00:10", tmp_path) == (100, 100, False)


ONE_CPU_GOES = {
    "stays on the other": web(0, 60_000),
    "is not seen again": web(0, 15_000, cpu=1),
    "moves over": web(0, 15_000, cpu=1) + web(15_000, 60_000),
    "is seen a little": web(0, 15_000, cpu=1) + web(5, 60_000, 500),
}


@pytest.mark.parametrize("samples", ONE_CPU_GOES.values(), ids=ONE_CPU_GOES)
@pytest.mark.parametrize("as_note", [False, True])
def test_a_cpu_without_a_record_makes_no_change(tmp_path, samples, as_note):
    offline = [notes(note(LOSS, 15_000, 45_001, key="cpu-clock", cpu_plus_one=2))] * as_note
    minute(tmp_path, *offline, stream(samples),
           events=[listed("cpu-clock", WHOLE, WHOLE if as_note else (0, 15_000))])
    screen = view_json(tmp_path)
    assert screen["changes"] == [] and gaps(screen) == [(15, 60, 0.5)]
    for window in "..08:00:15", "..08:00:05", "08:00:30..":
        assert not diff_row("--time", window, tmp_path)[2]


def test_a_burst_is_found_while_its_samples_were_being_lost(tmp_path):
    overload = notes(*(note(LOSS, 30_000, 2000, key="cpu-clock", cpu_plus_one=cpu, value=100)
                       for cpu in (1, 2)))
    hog = [each for cpu in (0, 1) for each in steady(DB, "hog", 30_000, 32_000, 20, cpu=cpu)]
    minute(tmp_path, overload, stream(web(0, 30_000) + web(32_000, 60_000) + hog))
    screen = view_json(tmp_path)
    (change,) = screen["changes"]
    assert change["process"] == "db" and change["cpus"] == pytest.approx(2, rel=0.05)
    assert gaps(screen) == [(30, 32, 0.5)]


def test_a_host_with_a_short_record_is_not_odd(tmp_path):
    evicted(tmp_path)
    minute(tmp_path, stream(web(0, 10_000, cpu=1)), name="half", host="half",
           events=[listed("cpu-clock", WHOLE, (0, 10_000))])
    for name in "abcd":
        minute(tmp_path, stream(web(0, 60_000)), name=name, host=name)
    assert view_json(tmp_path)["odd_hosts"] == []
    assert "Left out: 1 host" in view(tmp_path)


def test_a_wait_counts_in_a_rate_only_while_waits_were_recorded(tmp_path):
    minute(tmp_path, stream([sample(60_000, WEB, "f", value=60 * SECOND)], WAITS),
           events=[listed("cpu-clock", WHOLE), listed("waits", (40_000, 60_000), kind="waits")])
    assert diff_row("--event", "waits", "--time", "08:00:50..", tmp_path)[:2] == (1, 1)
    assert "(40.0 s): not recorded" in run(PROFVIEW, "waits", tmp_path).stderr


def test_what_a_damaged_file_lacks_is_not_idle(tmp_path):
    file = generate(tmp_path / "f", "--samples", 120_000)
    data = file.path.read_bytes()
    file.path.write_bytes(data[:len(data) // 3])
    screen = view_json(file)
    assert screen["changes"] == [] and gaps(screen) == [(162, 606, 0)]
