"""Rules and OnSnapshot=. tests/vm/test_rules.py has those that need a machine of their own."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import compile_workload, read_proc, run, wait_until
from service_helpers import (PRIVATE_MOUNTS, await_saved, background, call, connect, marks,
                             message, receive, rule, saved, verify)


def settings(name, *lines):
    return [f"Trigger {name}.{line}" for line in lines]


def test_a_busy_host_fires_once_it_has_been_busy_for_long_enough(profd, tmp_path):
    share = f"CPU={20 / os.cpu_count():.2f}%"
    with background(compile_workload("chain.c", tmp_path / "chain"), "culprit", 60000):
        daemon = profd(*settings("hot", share, "For=2s"), *settings("patient", share, "For=1h"))
        snapshot = await_saved(daemon)
        assert rule(daemon, "patient")["state"] == "holding"
    info = snapshot.info()
    assert re.fullmatch(r"rule hot: the host used \d+% of its CPUs", info["reason"])
    assert info["end_ns"] - info["start_ns"] >= 2e9 and snapshot.folded("culprit")
    assert re.search(r"Rule: hot \(CPU=.*\): cooling\n +fired 1, held back 0, last at 20",
                     daemon.ctl("status").stdout)
    assert [entry["automatic"] for entry in saved(daemon)] == [True]


def test_a_tracepoint_fires_only_through_its_filter_and_within_its_limits(profd):
    with background("sleep", 600) as target:
        event = f"Event=signal:signal_generate --filter 'pid == {target.pid} && sig == 28'"
        daemon = profd(*settings("winch", event, "Cooldown=0", "MaxPerDay=2"))
        target.send_signal(signal.SIGURG)
        daemon.snapshot()
        assert rule(daemon, "winch")["fired"] == 0

        def flap():
            for _ in range(100):
                target.send_signal(signal.SIGWINCH)
            return rule(daemon, "winch")["held_back"] > 0
        wait_until(flap)
    reason = await_saved(daemon, 3).info()["reason"]
    assert reason.startswith("rule winch: signal:signal_generate in ") and '"sig":28' in reason
    assert rule(daemon, "winch")["state"] == "exhausted" and len(saved(daemon)) == 3


def test_a_thread_that_is_still_blocked_fires_the_rule_that_names_it(profd, tmp_path):
    name = f"stuck-{os.getpid() % 10**6}"
    (program := tmp_path / name).symlink_to("/usr/bin/flock")
    daemon = profd(*settings("stall", "Wait=500ms", f"Comm={name}"),
                   *settings("other", "Wait=500ms", "Comm=somebody-else"),
                   *settings("longer", "Wait=500ms", "For=1h", f"Comm={name}"))
    with background("flock", "--no-fork", tmp_path / "lock", "sh", "-c", "echo; exec sleep 600",
                    stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with background(program, tmp_path / "lock", "true") as blocked:
            reason = await_saved(daemon).info()["reason"]
    assert re.match(rf"rule stall: {name} \(tid {blocked.pid}.*\) has been blocked for \d", reason)
    assert rule(daemon, "other")["fired"] == rule(daemon, "longer")["fired"] == 0


@pytest.mark.skipif("/user-" in read_proc("self", "cgroup"),
                    reason="all in a user's slice are one tenant")
def test_one_users_stalls_do_not_use_up_a_rule_for_another(profd):
    name = f"shared-{os.getpid() % 10**6}"
    daemon = profd(*settings("stall", "Wait=300ms", f"Comm={name}"))
    # The second lock on a file waits for the first.
    script = """$0 = $ARGV[0]; $> = $ARGV[1];
                open $_, "<", "/proc/self/comm" and flock $_, 2 for $first, $second"""
    with background("perl", "-e", script, name, 60001):
        await_saved(daemon)
        with background("perl", "-e", script, name, 60001):
            held_back, = wait_until(lambda: rule(daemon, "stall")["held_back_for"])
        with background("perl", "-e", script, name, 60002) as neighbour:
            assert f"(tid {neighbour.pid}" in await_saved(daemon, 2).info()["reason"]
    assert "user 60001" in held_back["who"] and held_back["count"] == 1


def test_an_external_rule_holds_back_and_says_so(profd):
    daemon = profd("Trigger oom.Enabled=no")
    path = daemon.ctl("trigger", "unit-failed", "db.service", "failed").stdout
    assert saved(daemon)[0]["reason"] == "rule unit-failed: db.service failed"
    assert path == saved(daemon)[0]["path"] + "\n"
    again = daemon.ctl("trigger", "unit-failed")
    assert again.stdout == "" and "cooling" in again.stderr
    assert call(daemon, "Trigger", rule="oom") == {"error": "io.profd.HeldBack",
                                                   "parameters": {"state": "disabled"}}
    assert "External=yes" in daemon.ctl("trigger", "nothing", status=1).stderr
    assert rule(daemon, "unit-failed")["held_back"] == 1


def test_a_delay_records_on_and_holds_up_no_other_snapshot(profd):
    daemon = profd(*settings("late", "External=yes", "After=2s"))
    with connect(daemon) as ruled, connect(daemon) as asked:
        start_ns = time.time_ns()
        ruled.sendall(message("Trigger", rule="late"))
        asked.sendall(message("Snapshot", after_ns=2 * 10**9, last_ns=1))
        time.sleep(0.1)
        daemon.ctl("mark", "aftermath")
        at_once = daemon.snapshot()
        for connection in ruled, asked:
            at_once.path = Path(receive(connection)["parameters"]["path"])
            assert marks(at_once) == ["aftermath"] and at_once.info()["end_ns"] >= start_ns + 2e9
    assert len(saved(daemon)) == 3
    assert "History=" in daemon.ctl("snapshot", "--after", "20min", status=1).stderr


@pytest.mark.plain_only
def test_without_the_kernels_log_the_oom_counter_fires_the_rule(profd, tmp_path):
    (counters := tmp_path / "vmstat").write_text("nr_free_pages 1\noom_kill 7\n")
    script = f'mount --bind /dev/null /dev/kmsg; mount --bind {counters} /proc/vmstat; exec "$@"'
    daemon = profd(wrapper=(*PRIVATE_MOUNTS, "sh", "-ec", script, "sh"))
    assert "victims have no name" in rule(daemon, "oom")["trouble"]
    counters.write_text("nr_free_pages 1\noom_kill 9\n")
    assert await_saved(daemon).info()["reason"].endswith("the kernel killed 2 processes")


def hook(tmp_path, body):
    (path := tmp_path / "the hook").write_text(body)
    path.chmod(0o755)
    return f"Snapshots.OnSnapshot={path}"


def test_the_hook_gets_the_path_and_the_reason_and_nothing_of_the_daemons(profd, tmp_path):
    (tmp_path / "hook.c").write_text(f"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <sys/resource.h>
        #include <unistd.h>
        int main(int argc, char **argv, char **env) {{
            int fds = 0;
            for (int fd = 3; fd < 1000; fd++)
                fds += close(fd) == 0;
            freopen("{tmp_path}/seen", "w", stdout);
            printf("%d %s %d %d%c", argc, argv[1], getpriority(PRIO_PROCESS, 0), fds, 0);
            while (*env)
                printf("%s%c", *env++, 0);
            fflush(stdout);
            execlp("cat", "cat", "/proc/self/oom_score_adj", "/proc/self/status", NULL);
        }}""")
    run("gcc", "-w", "-o", tmp_path / "the hook", tmp_path / "hook.c")
    daemon = profd(f"Snapshots.OnSnapshot={tmp_path}/the hook", env={**os.environ, "SECRET": "x"})
    reason = "$(touch pwned); `id` 'x'\n\"y\""
    snapshot = daemon.snapshot("--reason", reason)
    daemon.stop()
    first, search, given, status = (tmp_path / "seen").read_text().split("\0")
    arguments, path, niceness, fds = first.split()
    assert (arguments, path, fds) == ("2", str(snapshot), "0") and int(niceness) >= 0
    assert search.startswith("PATH=") and given == f"PROFD_REASON={reason}"
    assert int(status.split()[0]) >= 0
    for field in "SigBlk", "CapPrm", "CapEff", "CapAmb", "CapBnd":
        assert f"{field}:\t{0:016}" in status
    assert int(re.search(r"SigIgn:\t(\w+)", status)[1], 16) & 0x7fffffff == 0


def test_a_hook_that_fails_or_hangs_never_costs_the_file(profd, tmp_path):
    setting = hook(tmp_path, f"""#!/bin/sh
        [ "$PROFD_REASON" = hang ] || exit 3
        sleep 600 & echo $! >{tmp_path}/child; wait""")
    daemon = profd(setting, "Snapshots.OnSnapshotTimeoutSec=2s")
    snapshots = [daemon.snapshot("--reason", reason) for reason in ("hang", "fail")]
    wait_until(lambda: daemon.status()["hooks_failed"] == 2)
    (tmp_path / "the hook").unlink()
    snapshots.append(daemon.snapshot())
    wait_until(lambda: daemon.status()["hooks_failed"] == 3)
    verify(*snapshots)
    assert re.search(r"killed after 2.0 s.*status 3.*No such file", daemon.log(), re.S)
    child = int((tmp_path / "child").read_text())
    wait_until(lambda: read_proc(child, "stat").split()[2:3] in ([], ["Z"]))


def test_strangers_text_stays_text(profd):
    daemon = profd()
    text = "a\x1b[2J\nb\udcff"
    daemon.ctl("mark", text)
    daemon.ctl("trigger", "unit-failed", text)
    assert json.loads(daemon.ctl("snapshot", "--json", "--reason", text).stdout)["reason"] == (
        "a\x1b[2J\nb\\xff")
    for output in daemon.ctl("status").stdout, daemon.ctl("list").stdout, daemon.log():
        assert "a\\x1b[2J\\x0ab\\xff" in output and "\x1b" not in output
