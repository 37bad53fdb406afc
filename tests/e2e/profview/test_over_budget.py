"""Who ran over a budget, as a snapshot tells it."""

import json

from view_files import (MS, OVER_BUDGET, START, TRUNCATED, note, notes, steady, stream, thread,
                        view, view_json, write)

WORK = stream(steady(thread("web"), "main", 0, 10_000))


def refused(ms, budget, count, **tenant):
    return note(OVER_BUDGET, ms, 500, key=budget, value=count, text=json.dumps(tenant))


def test_notes_are_merged_for_each_tenant_and_budget_and_count_once(tmp_path):
    rows = notes(refused(1000, "history", 5, uid=0, cgroup="/a", process="cc"),
                 refused(2000, "waits", 2, uid=0, cgroup="/a", process="cc"),
                 refused(3000, "history", 7, uid=0, cgroup="/a", process="ld"),
                 refused(4000, "history", 1, cgroup="/b", process="x"))
    files = [write(tmp_path / name, rows, WORK) for name in "ab"]
    assert [(it["budget"], it["uid"], it["cgroup"], it["process"], it["count"],
             (it["start_ns"] - START) // MS, (it["end_ns"] - START) // MS)
            for it in view_json("info", *files)["over_budget"]] == [
        ("history", 0, "/a", "ld", 12, 1000, 3500), ("waits", 0, "/a", "cc", 2, 2000, 2500),
        ("history", None, "/b", "x", 1, 4000, 4500)]
    assert view("info", *files).count("exceeded by") == 3
    assert [line for line in view(*files).split("\n") if "exceeded" in line] == [
        "Budget   exceeded by ld (uid 0, /a): history, refused 12 times; and 2 more"]
    assert view_json("info", "--last", "2s", *files)["over_budget"] == []
    assert "Budget" not in view("--last", "2s", *files)


def test_a_note_that_names_no_tenant_is_still_counted(tmp_path):
    texts = ["", "[1]", '{"uid": "root", "cgroup": 5', '{"uid": -4, "process": null}']
    rows = notes(*(note(OVER_BUDGET, 0, key="memory", value=1, text=text) for text in texts))
    (only,) = view_json("info", write(tmp_path / "f", rows, WORK))["over_budget"]
    assert (only["uid"], only["cgroup"], only["count"]) == (None, "", 4)


def test_stacks_that_were_cut_for_a_budget_say_so(tmp_path):
    stack = [{"kind": TRUNCATED, "offset": 9}, "leaf"]
    file = write(tmp_path / "f", stream(steady(thread("web"), stack, 0, 100)))
    (truncation,) = view_json("info", file)["truncations"]
    assert "budget" in truncation["cause"]
