"""profview's filters, tables, trees and merges, on files whose every sample is known."""

import json
from collections import Counter

import pytest

from harness import PROFVIEW, run
from view_files import (EVENT, FILE, JIT, KERNEL, LATE_NAME, LOSS, MARK, MS, PERIOD, SECOND, START,
                        TRUNCATED, UTC, note, notes, sample, steady, stream, thread, view,
                        view_json, view_lines, write)

WEB = thread("web", 100, unit="web.service", uid=33, executable="/opt/app", cgroup="/web")
WORKER = {**WEB, "tid": 101, "comm": "worker"}
DB = thread("db", 200, unit="db.service", container="abcdef0123456789")
UNNAMED = {"kind": FILE, "path": "/lib/libz.so", "offset": 0x2a, "build_id": "00ff"}


def truncated(cause):
    return {"kind": TRUNCATED, "name": "[truncated]", "offset": cause}


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    cpu = (steady(WEB, "main serve parse", 0, 1000)
           + steady(WORKER, "main serve walk walk walk", 1000, 1500)
           + steady(DB, "main query read_[k]", 2000, 2300, cpu=1)
           + steady(DB, [truncated(2), UNNAMED], 3000, 3200, cpu=1))
    faults = [sample(4000, WEB, [truncated(8), f"touch{i}"], value=7) for i in (3, 1, 2)]
    opens = [sample(500.5, DB, "main open_[k]", fields='{"flags":2,"name":"a\\nb"}')]
    return write(tmp_path_factory.mktemp("known") / "known.profsnap",
                 notes(note(LOSS, 5000, 200, key="cpu-clock", text="overrun", value=9,
                            cpu_plus_one=2),
                       note(LOSS, 5000, key="side-band", text="overrun", value=50),
                       note(LOSS, 5000, key="waits", text="routine", value=70),
                       note(MARK, 6000, text="deploy 42")),
                 stream(cpu), stream(faults, EVENT, "page-faults", untimed=1),
                 stream(opens, EVENT, "sys:open", id=7, period=1))


def test_info_agrees_with_script_and_accounts_for_what_is_missing(known):
    info = known.info()
    assert info["samples"] == len(known.samples()) == 204
    assert (info["reason"], info["pause_us"], info["lost_samples"]) == ("test", 42, 9)
    assert (info["start_ns"], info["end_ns"]) == (START, START + 10 * SECOND)
    assert {"event": "cpu-clock", "cpu": 1, "start_ns": START + 5000 * MS, "count": 9,
            "end_ns": START + 5200 * MS, "cause": "overrun", "host": "web1"} in info["losses"]
    assert [mark["text"] for mark in info["marks"]] == ["deploy 42"]
    assert info["complete_stack_share"] == pytest.approx(181 / 201)
    assert info["named_frame_share"] == pytest.approx(1 - 20 / 665)
    assert info["truncations"] == [
        {"module": "/lib/libz.so", "cause": "no unwind tables", "samples": 20}]
    assert {"path": "/lib/libz.so", "build_id": "00ff", "samples": 20} in info["modules"]
    assert [(p["pid"], p["name"], p["uid"], p["samples"]) for p in info["processes"]] == [
        (100, "web", 33, 153), (200, "db", 0, 51)]


def test_folded_has_the_cpu_stream_unless_another_is_chosen(known):
    assert known.folded() == {"web;main;serve;parse": 100, "worker;main;serve;walk;walk;walk": 50,
                              "db;main;query;read_[k]": 30, "db;[truncated];[unknown]": 20}
    assert view("export", "--event", "sys:open", known) == "db;main;open_[k] 1\n"
    refusal = run(PROFVIEW, "export", "--event", "cycles", known, status=1).stderr
    assert "cycles" in refusal and "page-faults" in refusal


def test_views_use_the_event_that_there_is(tmp_path):
    file = write(tmp_path / "f", stream(steady(WEB, "main f", 0, 30, value=5), EVENT, "faults"))
    assert file.folded() == {"web;main;f": 3}
    assert "faults by process (15 in all)" in view(file)


def test_script_merges_streams_by_time_and_invents_none(known):
    samples = known.samples()
    times = [each["time_ns"] for each in samples if each["event"] != "page-faults"]
    assert times == sorted(times)
    assert samples[51]["fields"] == {"flags": 2, "name": "a\nb"}
    assert [(each["time_ns"], each["stack"][-1]) for each in samples[-3:]] == [
        (None, "touch3"), (None, "touch1"), (None, "touch2")]
    for command in (["script"], ["samples"], ["--sort", "time"], []):
        text = view(*command, "--event", "page-faults", known)
        assert "untimed" in text and "08:00:04" not in text
    assert "2a [unknown] (/lib/libz.so)" in view("script", known)
    run(PROFVIEW, "export", "--format", "trace", "--event", "page-faults", known, status=1)


@pytest.mark.parametrize("options, count", [
    ("--time 08:00:01..08:00:02.1", 60), ("--time 08:00:01", 50), ("--time ..08:00:00.5", 50),
    ("--time 2027-01-15T08:00:02Z..", 50), ("--time -8s..-7.9s", 10), ("--last 7s", 20),
    (f"--time {START + 2 * SECOND}..", 50), ("--cpu 1", 50), ("--cpu 0-1", 200),
    ("--pid 100", 150), ("--tid 101,200", 100), ("--comm web", 100), ("--comm w*", 150),
    ("--process web", 150), ("--unit db", 50), ("--unit db.service --unit web", 200),
    ("--container abcd", 50), ("--symbol serve", 150), ("--symbol serve --self", 0),
    ("--symbol read", 30), ("--symbol read_[k]", 30), ("--module libz.so", 20),
    ("--host web1 --pid 200 --time 08:00:03..", 20), ("--host other", 0)])
def test_filters_are_the_same_on_every_command(known, options, count):
    arguments = [*options.split(), "--event", "cpu-clock", known]
    assert len(view_lines("script", *arguments)) == count
    assert len(view_lines("samples", "--limit", 0, *arguments)) == count
    assert view_json("info", *arguments)["samples"] == count
    assert view_json("report", *arguments)["samples"] == count
    assert sum(int(line.split()[-1]) for line in view("export", *arguments).splitlines()) == count


def test_clock_times_are_in_the_readers_zone_and_may_cross_midnight(tmp_path):
    file = write(tmp_path / "f", stream(steady(WEB, "f", 0, 120_000, 1000)), seconds=120)
    eve = {**UTC, "TZ": "EVE+8:01"}  # The recording starts at 23:59.
    lines = run(PROFVIEW, "script", "--json", "--time", "23:59:50..00:00:05", file, env=eve).stdout
    assert lines.count("\n") == 15


def test_totals_count_a_recursive_function_once(known):
    rows = view_json("--sort", "symbol", known)["rows"]
    assert {row["symbol"]: (row["samples"], row["total_samples"]) for row in rows} == {
        "parse": (100, 100), "walk": (50, 50), "read_[k]": (30, 30), "main": (0, 180),
        "[unknown] libz.so+0x2a": (20, 20), "serve": (0, 150), "query": (0, 30),
        "[truncated]": (0, 20)}
    assert rows[0]["cpu_ns"] == 100 * PERIOD
    assert view_json("--sort", "symbol", "--total", known)["rows"][0]["symbol"] == "main"
    assert len(view_lines("script", "--symbol", "[unknown] libz.so+0x2a", known)) == 20


@pytest.mark.parametrize("key", ["comm", "pid", "tid", "cpu", "unit", "container", "host"])
def test_a_table_by_any_key_agrees_with_the_samples(known, key):
    expected = Counter(each[key] for each in view_lines("script", "--event", "cpu", known))
    rows = view_json("--sort", key, known)["rows"]
    assert [(row[key], row["samples"]) for row in rows] == expected.most_common()


def test_a_table_by_time_runs_in_steps_of_the_quantum(known):
    rows = view_json("--sort", "time,module", "--time-quantum", "500ms", known)["rows"]
    assert [((row["time_ns"] - START) // MS, row["module"], row["samples"]) for row in rows] == [
        (0, "app", 50), (500, "app", 50), (1000, "app", 50), (2000, "[kernel]", 30),
        (3000, "libz.so", 20)]
    assert "08:00:00.500000000" in view("--sort", "time", "--ns", known)


def test_trees_follow_callees_and_callers(known):
    def shape(node):
        return {(child["symbol"], child["samples"]): shape(child) for child in node["children"]}

    assert shape(view_json("--callees", "--symbol", "serve", known)) == {("serve", 150): {
        ("parse", 100): {}, ("walk", 50): {("walk", 50): {("walk", 50): {}}}}}
    assert shape(view_json("--callers", "--symbol", "walk", known)) == {
        ("walk", 50): {("serve", 50): {("main", 50): {("web", 50): {}}}}}
    assert "|- parse" in view("--callees", known)


def test_samples_are_drawn_from_the_row_and_repeat_with_a_seed(known):
    def draw(seed):
        return view_lines("samples", "--symbol", "walk", "--seed", seed, known)

    assert len(draw(1)) == 10 and all(each["tid"] == 101 for each in draw(1))
    assert draw(1) == draw(1) != draw(2)


def test_context_is_a_samples_thread_cpu_or_machine(tmp_path):
    file = write(tmp_path / "f", stream(steady(WEB, "f", 0, 500) + steady(WORKER, "g", 500, 1000)
                                        + steady(DB, "h", 5, 1000, cpu=1)))

    def context(scope):
        return Counter(each["comm"] for each in view_lines(
            "script", "--around", "08:00:00.5", "--comm", "worker", "--context", scope, file))

    assert context("thread") == {"worker": 6}
    assert context("cpu") == {"worker": 6, "web": 5}
    assert context("machine") == {"worker": 6, "web": 5, "db": 10}


def test_late_names_apply_everywhere_and_ids_never_show(tmp_path):
    stack = ["main", {"kind": JIT, "offset": 5}, {"kind": JIT, "offset": 6}, {"kind": KERNEL}]
    file = write(tmp_path / "f", notes(note(LATE_NAME, 0, value=5, text="App.run")),
                 stream([sample(1, WEB, stack)]))
    assert file.folded() == {"web;main;App.run;[unknown];[unknown]": 1}
    assert len(view_lines("script", "--symbol", "App.run", file)) == 1
    assert file.info()["named_frame_share"] == 0.5
    assert "0x6" not in view("--sort", "symbol", file)


def test_samples_and_notes_that_snapshots_share_count_once(tmp_path):
    samples = steady(WEB, "main f", 0, 3000)
    loss = notes(note(LOSS, 1500, key="cpu-clock", value=4))
    older = write(tmp_path / "a.profsnap", loss, stream(samples[:120]),
                  stream(samples[120:200], first_sample=120))
    newer = write(tmp_path / "b.profsnap", loss, stream(samples[100:120], first_sample=100),
                  stream(samples[120:], first_sample=120))
    other = write(tmp_path / "c.profsnap", stream(samples[:10]), host="web2")
    times = [each["time_ns"] for each in view_lines("script", newer, older, older)]
    assert times == [START + each["time_ns"] for each in samples]
    assert view_json("info", older, newer)["lost_samples"] == 4
    for files in ([older, other, newer], [tmp_path]):
        rows = view_json("--sort", "host", *files)["rows"]
        assert [(row["host"], row["samples"]) for row in rows] == [("web1", 300), ("web2", 10)]


def test_diff_compares_rates_of_two_files_or_two_windows(tmp_path):
    good = write(tmp_path / "good", stream(steady(WEB, "main f", 0, 20_000, 20)), seconds=20)
    bad = write(tmp_path / "bad", stream(steady(WEB, "main f", 0, 10_000, 20)
                                         + steady(WEB, "main g", 6000, 10_000)))

    def changes(*arguments):
        return [(row["symbol"], row["before"], row["after"], row["significant"])
                for row in view_json("diff", *arguments)["rows"]]

    assert changes(good, bad) == [("g", 0, 0.4, True), ("f", 0.5, 0.5, False)]
    expected = [("g", 0, 1, True), ("f", 0.5, 0.5, False)]
    assert changes("--time", "-4s", bad) == expected
    assert changes("--baseline", "..08:00:02", "--time", "08:00:08", bad) == expected
    assert "+0.400" in view("diff", good, bad)


def test_a_snapshot_can_come_through_a_pipe(known):
    lines = run("sh", "-c", 'cat "$1" | "$0" info --json -', PROFVIEW, known).stdout
    assert json.loads(lines)["samples"] == 204
