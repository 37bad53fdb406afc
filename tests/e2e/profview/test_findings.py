"""What the first screen singles out, on files whose answer is known."""

import pytest

from view_files import (LOSS, MARK, MS, SECOND, START, SWITCHES, VITAL, WAITS, generate, note,
                        notes, sample, steady, stream, thread, view, view_json, view_lines, write)

WEB = thread("web", 100, unit="web.service")
DB = thread("db", 200)
BACKGROUND = steady(WEB, "main serve", 0, 60_000, 50)
ONGOING, ROUTINE = 4, 8


def changes(tmp_path, extra):
    file = write(tmp_path / "f", stream(BACKGROUND + extra), seconds=60)
    return [(each["process"], (each["start_ns"] - START) // MS, each["duration_ns"] // MS,
             each["stack"][-1], each["repeats"]) for each in view_json(file)["changes"]]


def test_a_short_burst_is_timed_to_the_sample_and_told_once(tmp_path):
    burst = steady(WEB, "main serve script run", 41_230, 41_550)
    assert changes(tmp_path, burst) == [("web", 41_220, 320, "run", 0)]


def test_more_of_the_same_work_stands_out_even_for_half_the_recording(tmp_path):
    (found,) = changes(tmp_path, steady(WEB, "main serve", 30_000, 60_000))
    assert found[0] == "web" and abs(found[1] - 30_000) <= 100 and found[2] > 29_000


def test_a_repeated_burst_stands_out_but_a_habit_does_not(tmp_path):
    def bursts(starts):
        return [each for ms in starts for each in steady(DB, "main flush", ms, ms + 400)]

    (found,) = changes(tmp_path, bursts([10_000, 45_000]))
    assert (found[0], found[2], found[4]) == ("db", 400, 1)
    assert changes(tmp_path, bursts(range(0, 60_000, 5000))) == []
    (episode,) = changes(tmp_path, bursts(range(20_000, 30_000, 2000)))
    assert episode[1:3] == (19_990, 8400)


def test_what_a_gap_leaves_is_no_change(tmp_path):
    gap = notes(*(note(LOSS, 0, 50_000, key="cpu-clock", cpu_plus_one=cpu) for cpu in (1, 2)))
    file = write(tmp_path / "f", gap, stream(steady(WEB, "f", 50_000, 60_000)), seconds=60)
    assert "Nothing stands out" in view(file)


def test_the_larger_change_comes_first(tmp_path):
    extra = steady(DB, "small", 5000, 5300) + steady(thread("cron", 7), "large", 9000, 12_000)
    assert [each[3] for each in changes(tmp_path, extra)] == ["large", "small"]


@pytest.mark.parametrize("cpus, samples", [(1, 3000), (2, 12_000), (2, 90_000), (16, 90_000)])
def test_chance_alone_raises_nothing(tmp_path, cpus, samples):
    file = generate(tmp_path / "f", "--cpus", cpus, "--samples", samples, "--seed", samples + cpus)
    assert "Nothing stands out" in view(file)


def test_the_first_screen_has_the_facts_the_timeline_and_the_tops(tmp_path):
    words = notes(note(MARK, 2000, text="deploy 42"),
                  note(LOSS, 7000, 900, key="cpu-clock", text="ring overrun", value=90))
    text = view(write(tmp_path / "f", words, stream(BACKGROUND), seconds=60, reason="slow login"))
    for part in ("slow login", "web1, 2 CPUs", "2027-01-15 08:00:00 to 08:01:00 UTC", "deploy 42",
                 "08:00:07.000  90 cpu-clock records lost over 900 ms: ring overrun", "█",
                 "100.0% complete", "web.service", "serve"):
        assert part in text


@pytest.mark.parametrize("odd, function", [
    (steady(WEB, "main serve", 0, 10_000, 20) + steady(WEB, "main retry", 0, 10_000, 30), "retry"),
    ([], None)], ids=["does more", "does nothing"])
def test_the_host_that_is_unlike_the_others_is_named(tmp_path, odd, function):
    for i in range(8):
        usual = steady(WEB, "main serve", 0, 10_000, 19 + i % 3)
        write(tmp_path / f"{i}.profsnap", stream(usual), host=f"web{i}")
    assert view_json(tmp_path)["odd_hosts"] == []
    write(tmp_path / "5.profsnap", stream(odd), host="web5")
    (found,) = view_json(tmp_path)["odd_hosts"]
    assert (found["host"], found["function"]) == ("web5", function)
    assert "1. web5: web" in view(tmp_path)


def wait(end_ms, length_ms, who, stack, **more):
    return sample(end_ms, who, stack + " schedule_[k]", value=int(length_ms * MS), **more)


def test_waits_are_grouped_with_stalls_first_and_routine_last(tmp_path):
    waits = [wait(9000, 8000, thread("idle", 1), "main ep_poll_[k]", flags=ROUTINE),
             wait(8000, 5000, thread("shell", 2), "main do_wait_[k]"),
             wait(2000, 300, WEB, "main save __x64_sys_flock_[k]", peer=DB),
             wait(4000, 200, WEB, "main save __x64_sys_flock_[k]"),
             wait(10_000, 900, DB, "main sync io_schedule_[k]", flags=1 | ONGOING)]
    file = write(tmp_path / "f", stream(BACKGROUND[:100]), stream(waits, WAITS))
    lines = view_lines("waits", file)
    assert [(each["comm"], each["state"], each["ongoing"], each["routine"]) for each in lines] == [
        ("db", "uninterruptible", True, False), ("web", "sleeping", False, False),
        ("web", "sleeping", False, False), ("shell", "sleeping", False, False),
        ("idle", "sleeping", False, True)]
    assert (lines[1]["start_ns"], lines[1]["duration_ns"]) == (START + 1700 * MS, 300 * MS)
    assert lines[1]["waker"]["tid"] == 200 and lines[2]["waker"] is None
    assert "file lock, woken by db (tid 200); longest of 2" in view("waits", file)
    screen = view(file)
    assert "main > save" in screen and "idle" not in screen and "shell" not in screen
    assert file.info()["samples"] == 100
    off_cpu = view("export", "--event", "waits", "--time", "08:00:01.9..08:00:03", file)
    assert "web;main;save;__x64_sys_flock_[k];schedule_[k] 100000\n" in off_cpu


def test_pipelines_and_preemption_do_not_crowd_out_a_stall(tmp_path):
    waits = [wait(9000, 5000, thread(f"grep{i}", i), "main pipe_read_[k]") for i in range(9)]
    waits += [wait(1000 * i, 900, DB, f"main f{i}", flags=2) for i in range(1, 9)]
    waits += [wait(2000, 300, WEB, "main sock_recvmsg_[k]")]
    stalls = view_json(write(tmp_path / "f", stream(waits, WAITS)))["stalls"]
    assert [(each["cause"], each["count"]) for each in stalls] == [
        ("CPU", 8), ("socket", 1), ("pipe", 1), ("pipe", 1)]


def test_both_sides_of_a_deadlock_are_named(tmp_path):
    waits = [wait(10_000, 60_000, {**WEB, "tid": tid, "comm": comm}, "move pthread_mutex_lock",
                  flags=ONGOING) for tid, comm in ((101, "payer"), (102, "payee"))]
    screen = view(write(tmp_path / "f", stream(waits, WAITS)))
    assert "payer (tid 101) still sleeping: mutex" in screen and "payee (tid 102)" in screen


def test_an_ongoing_wait_counts_once_as_its_last_record(tmp_path):
    records = [wait(2000, 1000, WEB, "f", flags=ONGOING),
               wait(3000, 2000.4, WEB, "f", flags=ONGOING), wait(4000, 2999.8, WEB, "f")]
    files = [write(tmp_path / str(i), stream([each], WAITS, id=i))
             for i, each in enumerate(records)]
    assert [each["duration_ns"] // MS for each in view_lines("waits", *files[:2])] == [2000]
    assert [each["ongoing"] for each in view_lines("waits", *files)] == [False]
    elsewhere = write(tmp_path / "other", stream(records[:1], WAITS), host="web2")
    assert len(view_lines("waits", files[2], elsewhere)) == 2


def test_absent_waits_are_explained(tmp_path):
    file = write(tmp_path / "f", stream(BACKGROUND), waits={"enabled": False, "why": "no BTF"})
    assert "not recorded: no BTF" in view(file)


def test_only_vital_signs_that_jumped_are_shown(tmp_path):
    signs = {"psi_io_permille": lambda s: 800 if 20 <= s < 23 else 5,
             "memory_available_mib": lambda s: 300 if s >= 50 else 4000 + s,
             "oom_kills": lambda s: int(s == 55),
             "cpu_busy_permille": lambda s: 900 if s % 5 == 0 else 100,
             "major_faults": lambda s: s % 7, "of_a_later_release": lambda s: s}
    readings = [note(VITAL, 1000 * s, 1000, key=key, value=value(s))
                for s in range(60) for key, value in signs.items()]
    file = write(tmp_path / "f", notes(*readings), stream(BACKGROUND), seconds=60)
    assert {jump["key"]: ((jump["start_ns"] - START) // SECOND, (jump["end_ns"] - START) // SECOND)
            for jump in view_json(file)["vital_jumps"]} == {
        "psi_io_permille": (20, 23), "memory_available_mib": (50, 60), "oom_kills": (55, 56)}
    assert "08:00:20 for 3.0 s: I/O pressure rose to 80%" in view(file)


def test_switches_are_listed_only_on_request(tmp_path):
    switches = [sample(1, WEB, ""), sample(3.5, WEB, "", flags=3)]
    file = write(tmp_path / "f", stream(BACKGROUND[:5]), stream(switches, SWITCHES))
    assert len(file.samples()) == 5
    assert [each["switch"] for each in view_lines("script", "--event", "switches", file)] == [
        "in", "preempted"]
