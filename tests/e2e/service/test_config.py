"""The configuration: its defaults, its errors, and reloading it."""

import re
import signal

import pytest

from harness import ROOT, need_root, run, wait_until
from service_helpers import check_config, marks, rule, tampered
from stack_cases import chain_program

SAMPLE = """[Recorder]
Frequency=49
History=2min

[Snapshots]
MaxUse=512M

[Trigger hot]
CPU=80%
Unit=db.service
"""


@pytest.fixture
def config(tmp_path):
    return tmp_path / "profd.conf"


def effective(config, text):
    config.write_bytes(text.encode())
    return check_config("--config", config).stdout


def test_the_shipped_file_lists_every_default(config):
    defaults = check_config("--config", "/dev/null").stdout
    shipped = (ROOT / "conf/profd.conf").read_text()
    uncommented = re.sub(r"^#(?=\w+=)", "", shipped, flags=re.M)
    assert effective(config, shipped) == effective(config, uncommented) == defaults
    keys = re.compile(r"^(\[.*\]|\w+=)", re.M)
    assert keys.findall(uncommented) == keys.findall(defaults)


@pytest.mark.parametrize("example", sorted(ROOT.glob("conf/examples/*.conf")), ids=lambda p: p.name)
def test_the_examples_load_and_print_as_they_read(config, example):
    need_root()
    printed = check_config("--config", example).stdout
    assert set(re.findall(r"^\[.*\]", example.read_text(), re.M)) <= set(printed.split("\n"))
    assert effective(config, printed) == printed


@pytest.mark.parametrize("change", [
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.replace("\n", "\r"),
    lambda text: "\ufeff" + text,
    lambda text: text.lower(),
    lambda text: text.replace("=", " = ").replace("\n", " \t\n  ").replace("[", "[ "),
    lambda text: re.sub(r"=(.*)", r'="\1"  # why', text).rstrip(),
    lambda text: text.replace("2min", "120").replace("512M", "0.5 GiB").replace("80%", "80.0 %"),
    lambda text: text.replace("db.service", "db"),
])
def test_a_file_as_people_save_it_reads_like_a_clean_one(config, change):
    clean = effective(config, SAMPLE)
    assert set(SAMPLE.split("\n")) <= set(clean.split("\n"))
    assert effective(config, change(SAMPLE)) == clean


@pytest.mark.parametrize("text, line, remedy", [
    ("[Recorder]\nFrequency=fast", 2, "from 1 to 100000"),
    ("[Recorder]\n\n# A note\nHistory=15 lightyears", 4, "such as 15min"),
    ("[Recorder]\nFrequncy=99", 2, "Use Frequency, History"),
    ("[Recorder]\nMaxUse=1G", 2, "belongs under [Snapshots]"),
    ("[Recorder]\nCooldown=1s", 2, "belongs under [Trigger NAME]"),
    ("[Recoder]\nFrequency=99", 2, "Use [Recorder], [Snapshots] or [Trigger NAME]"),
    ("Frequency=99", 1, "needs a section above it"),
    ("[Recorder]\nFrequency 99", 2, "Key=Value"),
    ("[Recorder]\nEvent=no-such-event", 2, "no-such-event"),
    ("[Recorder]\nEvent=" + "x" * 9000, 2, "longer than"),
    ("[Snapshots]\nDirectory=here", 2, "an absolute path"),
    ("[Snapshots]\nMaxUse=0", 2, "such as 4G"),
    ("[Snapshots]\nCheckpointSec=1ms", 2, "from 100ms"),
    ("[Snapshots]\nOnSnapshot=/bin/echo hello", 2, "without arguments"),
    ("[Trigger]\nCPU=80%", 2, "needs a name"),
    ("[Trigger a/b]\nCPU=80%", 2, "needs a name"),
    ("[Trigger a]\nCPU=0.8", 2, "such as 80%"),
    ("[Trigger a]\nCPU=200%", 2, "up to 100%, or a Unit="),
    ("[Trigger a]\nPressure=disk 10%", 2, "cpu, memory or io"),
    ("[Trigger a]\nPressure=memory", 2, "such as memory 10%"),
    ("[Trigger a]\nEvent=page-faults", 2, "one tracepoint"),
    ("[Trigger a]\nFor=5s", 2, "has no condition"),
    ("[Trigger a]\nCPU=80%\nWait=2s", 3, "Give each its own rule"),
    ("[Trigger a]\nCPU=80%\nComm=x", 3, "goes only with Wait="),
    ("[Trigger a]\nWait=5ms", 2, "WaitThreshold="),
    ("[Trigger a]\nOOM=yes\nAfter=20min", 3, "under History="),
    ("[Trigger a]\nOOM=yes\nMaxPerDay=0", 3, "Enabled=no"),
    ("".join(f"[Trigger r{i}]\nOOM=yes\n" for i in range(31)), 62, "more than 32 rules"),
], ids=lambda value: str(value)[:30])
def test_an_error_names_the_file_the_line_and_the_remedy(config, text, line, remedy):
    config.write_text(text)
    error = check_config("--config", config, status=1).stderr
    assert error.startswith(f"profd: {config}:{line}: ") and remedy in error, error


def test_files_that_are_no_configuration_are_refused(config):
    assert "No such file" in check_config("--config", config, status=1).stderr
    assert "larger than" in check_config("--config", "/dev/zero", status=1).stderr
    config.write_text(SAMPLE, encoding="utf-16")
    assert "UTF-8" in check_config("--config", config, status=1).stderr


def test_drop_ins_follow_the_file_and_options_follow_them(config, tmp_path):
    config.write_text(SAMPLE)
    (drop_ins := tmp_path / "profd.conf.d").mkdir()
    (drop_ins / "10.conf").write_text("[Recorder]\nFrequency=10\nHistory=\nStackBytes=1K")
    (drop_ins / "20.conf").write_text("[Recorder]\nFrequency=20\n[Trigger HOT]\nFor=3s")
    (drop_ins / "30.conf.bak").write_text("junk")
    lines = check_config("--config", config, "--set", "Recorder.StackBytes=2K", "--set",
                         "Trigger hot.CPU=50%").stdout.split("\n")
    assert {"Frequency=20", "History=15min", "StackBytes=2K", "CPU=50%", "For=3s"} <= set(lines)
    assert "Section.Key=VALUE" in check_config("--set", "Frequency=9", status=1).stderr


def test_a_good_reload_keeps_the_history_and_a_bad_one_the_configuration(profd, config):
    config.write_text("[Recorder]\nFrequency=50\n")
    daemon = profd(config=config)
    daemon.ctl("mark", "before")
    daemon.ctl("trigger", "unit-failed")

    config.write_text("[Recorder]\nFrequency=70\nHistory=never\n")
    assert f"{config}:3: History=never" in daemon.ctl("reload", status=1).stderr
    config.write_text("[Recorder]\nFrequency=70\n[Trigger bad]\n"
                      "Event=sched:sched_process_exec --filter 'no_such_field == 1'\n")
    assert "refuses the filter" in daemon.ctl("reload", status=1).stderr
    assert daemon.status()["events"][0]["frequency"] == 50

    config.write_text("[Recorder]\nFrequency=200\n[Trigger new]\nExternal=yes\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: daemon.status()["events"][0]["frequency"] == 200)
    assert marks(daemon.snapshot()) == ["before"]
    assert [rule(daemon, name)["state"] for name in ("unit-failed", "new")] == ["cooling", "armed"]


def test_a_reload_whose_rings_do_not_start_leaves_the_old_ones_recording(profd, config, tmp_path):
    chain = chain_program(tmp_path)
    config.write_text("[Recorder]\nFrequency=200\n")
    daemon = profd(config=config)
    config.write_text("[Recorder]\nFrequency=300\n")
    with tampered(daemon, tmp_path, "ioctl", "error=EIO"):
        assert "Input/output error" in daemon.ctl("reload", status=1).stderr
    run(chain, "afterwards", "400")
    assert daemon.status()["events"][0]["frequency"] == 200
    daemon.snapshot().assert_chain("afterwards", "main;outer;inner;leaf(;.*)?")
