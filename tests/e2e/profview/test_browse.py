"""`profview browse`, driven through tmux."""

import shlex

import pytest

from harness import PROFVIEW, run, wait_until
from view_files import (MS, UTC, WAITS, listed, sample, steady, stream, thread, write,
                        write_hostile)


class Terminal:
    def __init__(self, folder):
        self.folder = folder

    def tmux(self, *arguments, **options):
        return run("tmux", "-u", "-f", "/dev/null", "-S", "tmux.socket", *arguments,
                   cwd=self.folder, env=UTC, **options).stdout

    def start(self, file):
        command = shlex.join([str(PROFVIEW), "browse", str(file)])
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, f"{command}; echo status $?; cat")

    def expect(self, *parts):
        screens = []

        def shown():
            screens.append(self.tmux("capture-pane", "-p"))
            return all(part in screens[-1] for part in parts)

        try:
            wait_until(shown)
        except AssertionError:
            pytest.fail(f"no {parts} in:\n{screens[-1]}")
        return screens[-1]

    def press(self, keys, *parts):
        self.tmux("send-keys", *keys.split())
        return self.expect(*parts)


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.tmux("kill-server", status=None)


def test_from_the_timeline_to_a_row_its_samples_and_their_context(terminal, tmp_path):
    web, db = thread("web", 100), thread("db", 200)
    samples = (steady(web, "main serve", 0, 60_000, 40, cpu=1)
               + steady(db, "main query sort_rows", 41_000, 41_400))
    waits = [sample(20_300, web, "main save __x64_sys_flock_[k]", value=300 * MS)]
    terminal.start(write(tmp_path / "f", stream(samples), stream(waits, WAITS), seconds=60))
    terminal.expect("web1", "█", "> change  08:00:40.990", "400 ms  db (pid 200)", "file lock")
    terminal.press("Enter", "Report of 08:00:40.990..", "> 80.0%", "sort_rows")
    terminal.press("Enter", "Samples (40 of 40) of db sort_rows", "> 08:00:41.000000", "2  main")
    screen = terminal.press("Down Down Enter", "Context on its cpu", "> 08:00:41.020000", "q quit")
    assert "serve" not in screen
    terminal.press("m", "Context on its machine", "serve < main", "> 08:00:41.020000")
    terminal.press("BSpace BSpace s", "Report of", "SHARE", "PROCESS")
    terminal.press("Escape", "Selected: 08:00:40.990")
    terminal.press("Down Down Enter", "Waits in 08:00:20.000", "0  __x64_sys_flock_[k]")
    terminal.press("BSpace Right Space Right Right +", "stretching",
                   "08:00:20.000..08:00:21.875", "08:00:13")
    terminal.press("Enter Enter q", "status 0")


def test_hostile_names_and_a_tiny_window_do_no_harm(terminal, tmp_path):
    terminal.start(write_hostile(tmp_path / "f"))
    terminal.expect(r"\x1b[31mred\x07")
    terminal.press("Down Enter", "Report of")
    terminal.press("w", "Waits in")
    terminal.tmux("resize-window", "-x", 12, "-y", 3)
    terminal.press("BSpace Enter", "Samples")
    terminal.press("Enter End + t", "Context")
    terminal.press("q", "status 0")


def test_unrecorded_time_is_shown_as_such(terminal, tmp_path):
    terminal.start(write(tmp_path / "f", stream(steady(thread("web"), "main", 6000, 10_000)),
                         events=[listed("cpu-clock", (6000, 10_000))]))
    terminal.expect("?" * 50, "no interval stands out", "40% recorded")
    terminal.press("Down", "08:00:00.000..08:00:06.000 (6.0 s, not recorded)")
