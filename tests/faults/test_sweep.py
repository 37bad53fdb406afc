"""Fails the Nth allocation or write, for rising N. Each run must succeed in full or say why not."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import harness
from faulty import ALLOCATION, WRITE, Faulty
from harness import BUILD, PROFCTL, Snapshot, json_lines, profview, run

NAME = f"beat{os.getpid()}"
EVENT = f"task:task_rename/name=beat/ --filter 'newcomm == \"{NAME}\"'"
BEATS = 3
BUILD_ID = bytes.fromhex("5eedbea7" * 2)
TRUE_STACK = ["_start", "__libc_start_main", "__libc_start_call_main", "main", "beat", "prctl"]

faults = pytest.mark.parametrize("fault", [ALLOCATION, WRITE], ids=["allocation", "write"])
durations = pytest.mark.parametrize("lasting", [False, True], ids=["once", "lasting"])


@pytest.fixture
def faulty(tmp_path, monkeypatch):
    harness.need_root()
    program = Faulty("profd", tmp_path)
    monkeypatch.setattr(harness, "PROFD", program.path)
    return program


@pytest.fixture
def beat(tmp_path):
    """beat(N) runs a program that the daemon has never seen, so it has to read it."""
    image = harness.compile_workload(Path(__file__).with_name("beat.c"), tmp_path / "beat",
                                     f"-Wl,--build-id=0x{BUILD_ID.hex()}").read_bytes()

    def run_new(number):
        path = tmp_path / f"beat-{number}"
        path.write_bytes(image.replace(BUILD_ID, number.to_bytes(8, "big")))
        path.chmod(0o755)
        run(path, NAME, BEATS)
        path.unlink()

    return run_new


def assert_nothing_wrong_or_silently_lost(snapshot, beats):
    profview("verify", snapshot)
    info = snapshot.info()
    assert info["reason"] == "sweep" and info["host"] and info["events"]
    samples = json_lines(profview("script", "--json", "--event", "beat", snapshot))
    assert len(samples) <= beats <= len(samples) + info["lost_samples"], info["losses"]
    for stack in {tuple(sample["stack"]) for sample in samples}:
        user = [name for name in stack if not name.endswith("_[k]") and name != "[truncated]"]
        known = [name for name in user if name != "[unknown]"]
        assert known == [name for name in TRUE_STACK if name in known], stack
        assert len(user) >= len(TRUE_STACK) or stack[0] == "[truncated]", stack


@faults
@durations
def test_recording_and_saving(faulty, beat, tmp_path, fault, lasting):
    daemon = harness.Daemon(tmp_path / "daemon", f"Event={EVENT}", "History=24h")
    pool = ThreadPoolExecutor(1)
    try:
        beat(0)
        daemon.snapshot()
        for runs, number in enumerate(faulty.sweep(quick_steps=40), start=2):
            for path in daemon.snapshot_dir.iterdir():
                path.unlink()
            with faulty.failing(fault, number, lasting):
                beat(number)
                request = pool.submit(daemon.ctl, "snapshot", "--reason", "sweep", status=None)
                # Without memory the daemon leaves a client waiting, so the fault has to end.
                while not wait([request], timeout=0.2).done and faulty.calls < number:
                    pass
            done = request.result()
            assert daemon.process.poll() is None, (number, daemon.log()[-2000:])
            assert done.returncode == 0 or (done.returncode == 1 and done.stderr), number
            saved = list(daemon.snapshot_dir.iterdir())
            assert done.returncode == 1 or saved == [Path(done.stdout.strip())], number
            for path in saved or [daemon.snapshot("--reason", "sweep")]:
                assert_nothing_wrong_or_silently_lost(Snapshot(path), runs * BEATS)

        def has_recovered():
            beat(time.monotonic_ns())
            last = daemon.snapshot().samples()[-1]
            return "main;beat;prctl" in ";".join(last["stack"])
        harness.wait_until(has_recovered, 400)
    finally:
        daemon.stop()


@faults
@durations
def test_starting(faulty, tmp_path, fault, lasting):
    control, log_path = tmp_path / "s", tmp_path / "log"
    for number in faulty.sweep(quick_steps=20):
        with faulty.failing(fault, number, lasting), log_path.open("wb") as log:
            process = subprocess.Popen([faulty.path, "--config", harness.ROOT / "conf/profd.conf",
                                        "--socket", control.name, "--snapshot-dir", "snapshots"],
                                       stderr=log, cwd=tmp_path)
            harness.wait_until(lambda: process.poll() is not None or faulty.calls >= number
                               or "recording" in log_path.read_text())
        try:
            harness.wait_until(lambda: process.poll() is not None or run(
                PROFCTL, "--socket", control.name, "status", status=None, cwd=tmp_path).stdout)
            if process.poll() is None:
                saved = run(PROFCTL, "--socket", control.name, "snapshot", cwd=tmp_path)
                profview("verify", saved.stdout.strip(), cwd=tmp_path)
                # Each one left would add allocations to the next start, without end.
                (tmp_path / saved.stdout.strip()).unlink()
                process.terminate()
                assert process.wait(30) == 0, (number, log_path.read_text())
            else:
                assert process.returncode == 1 and log_path.read_text(), number
        finally:
            process.kill()


@durations
@pytest.mark.parametrize("command", ["verify", "info --json", "script", "export --format folded"])
def test_reading(tmp_path, command, lasting):
    faulty, path = Faulty("profview", tmp_path), tmp_path / "a.profsnap"
    run(BUILD / "tests/synthesize", "--samples", "30", path)
    expected = profview(*command.split(), path)
    for number in faulty.sweep(quick_steps=100):
        with faulty.failing(ALLOCATION, number, lasting):
            done = run(faulty.path, *command.split(), path, status=None)
        assert done.returncode in (0, 1), (number, done.stderr)
        if done.returncode == 0:
            assert done.stdout == expected, (number, done.stderr)
        else:
            assert "memory" in done.stderr + done.stdout, (number, done.stderr, done.stdout)
