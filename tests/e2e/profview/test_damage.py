"""profview on damaged files, mistaken commands, hostile names, pipes and terminals."""

import os
import pty
import random
import re
import struct
import subprocess
import zlib

import pytest

from harness import PROFVIEW, SANITIZED, json_lines, run
from view_files import (CPU, EVENT, HOSTILE, LOSS, NOTES, SWITCHES, UTC, VITAL, WAITS, generate,
                        note, sample, steady, stream, thread, view, write, write_hostile)

TEXT_COMMANDS = ["report", "report --sort comm,unit,container,host,module,symbol", "info", "script",
                 "report --callers", "samples -n 0", "waits", "waits --list", "export",
                 "diff --time 08:00:05..", "script --event waits", "verify"]
FILE_COMMANDS = ["html", *(f"export -f {name}" for name in ("pprof", "perf", "firefox", "trace"))]


@pytest.fixture
def whole(tmp_path):
    samples = steady(thread("web"), "main f", 0, 300)
    chunks = [stream(samples[i:i + 10], first_sample=i) for i in (0, 10, 20)]
    return write(tmp_path / "whole.profsnap", *chunks).path


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    return write_hostile(tmp_path_factory.mktemp("hostile") / "hostile.profsnap")


def block_starts(data):
    return [match.start() - 8 for match in re.finditer(b"PROFSNAP", data)]


def with_envelope_field(data, start, offset, value):
    """Changes a block's envelope and gives it a valid checksum."""
    envelope = bytearray(data[start:start + 80])
    struct.pack_into("<I", envelope, offset, value)
    struct.pack_into("<I", envelope, 20, 0)
    struct.pack_into("<I", envelope, 20, zlib.crc32(envelope))
    return data[:start] + envelope + data[start + 80:]


def test_every_truncation_and_bit_flip_fails_verify(whole, tmp_path):
    data = whole.read_bytes()
    assert "intact, 30 samples" in view("verify", whole)
    variants = [data[:size] for size in range(len(data))] + [data + b"\0", data + data]
    for bit in range(0, 8 * len(data), 11 if SANITIZED else 1):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        variants.append(flipped)
    (tmp_path / "bad").mkdir()
    for i, variant in enumerate(variants):
        (tmp_path / f"bad/{i}.profsnap").write_bytes(variant)
    results = json_lines(view("verify", "--json", tmp_path / "bad", status=1))
    assert len(results) == len(variants) and not any(result["intact"] for result in results)


def test_verify_decodes_every_chunk(whole):
    data = whole.read_bytes()
    start = block_starts(data)[1]
    whole.write_bytes(with_envelope_field(data, start, 44, 9)[start:])
    done = run(PROFVIEW, "script", "--json", whole)
    assert done.stdout.count("\n") == 20 and "its contents are invalid" in done.stderr
    assert json_lines(view("verify", "--json", whole, status=1))[0]["samples"] == 20


@pytest.mark.parametrize("block, left, complaint", [
    (0, 30, "header"), (2, 20, "1 of 3 chunks are missing, with 10 samples")])
def test_commands_read_the_intact_chunks_and_say_what_is_missing(whole, block, left, complaint):
    data = bytearray(whole.read_bytes())
    data[block_starts(data)[block] + 90] ^= 4
    whole.write_bytes(data)
    done = run(PROFVIEW, "export", whole)
    assert done.stdout == f"web;main;f {left}\n" and complaint in done.stderr
    assert complaint in view(whole) and '"intact":false' in view("info", "--json", whole)


@pytest.mark.parametrize("offset, value, complaint", [(16, 2, "Upgrade"), (32, 1 << 31, "limits")])
def test_a_newer_format_and_a_bomb_are_refused(whole, offset, value, complaint):
    whole.write_bytes(with_envelope_field(whole.read_bytes(), 0, offset, value))
    for command in ("report", "verify", "script"):
        done = run(PROFVIEW, command, whole, status=1)
        assert complaint in done.stderr and done.stdout == ""


def test_other_files_are_refused_and_one_bad_file_spoils_no_merge(whole, tmp_path):
    for path in ("/dev/null", "/dev/zero", __file__, tmp_path / "absent"):
        assert str(path) in run(PROFVIEW, "info", path, status=1).stderr
    assert view("export", whole, __file__, status=1) == "web;main;f 30\n"


@pytest.mark.parametrize("seed", range(3))
def test_absurd_values_crash_no_command(tmp_path, seed):
    choose = random.Random(seed).choice

    def number():
        return choose([0, 1, 5, 10**7, 2**31, 2**32 - 1, 2**62, 2**63 - 1, -1, -2**63])

    def records(kind):
        frames = [[{"kind": choose(range(7)), "offset": number(), "name": choose(["", "f"])}
                   for _ in range(choose([0, 1, 3]))] for _ in range(60)]
        rows = [{**sample(0, choose([None, thread("", number())]), stack), "time_ns": number(),
                 "value": number(), "flags": number(), "fields": choose(["", "{", '{"a":null}'])}
                for stack in frames]
        words = [{**note(choose([LOSS, VITAL, 5, 77]), 0), "time_ns": number(), "value": number(),
                  "duration_ns": number(), "key": "run_queue"} for _ in range(30)]
        return stream(rows, kind, "e", period=number(), notes=words,
                      wall_offset_ns=choose([0, 10**18]))

    file = write(tmp_path / "f", *map(records, (NOTES, CPU, EVENT, WAITS, SWITCHES, 40)),
                 start_ns=number(), end_ns=number(), cpus=number(), events=choose([[3], "x"]))
    for command in TEXT_COMMANDS + FILE_COMMANDS:
        done = run(PROFVIEW, *command.split(), "-o", tmp_path / "out", file, status=None)
        assert done.returncode in (0, 1), (command, done.stderr)
        assert not re.search("runtime error|Sanitizer", done.stderr), command


@pytest.mark.parametrize("command", TEXT_COMMANDS)
def test_hostile_names_stay_text(hostile, command):
    text = view(*command.split(), hostile)
    assert text and not re.search("[\x00-\x08\x0b-\x1f\u202e]", text) and "new\nline" not in text
    if command != "export":
        assert json_lines(view(*command.split(), "--json", hostile))


def test_json_keeps_names_exact_and_folded_keeps_its_shape(hostile):
    assert {each["comm"] for each in hostile.samples()} == set(HOSTILE)
    assert {stack.count(";") for stack in hostile.folded()} == {3, 2 + len(HOSTILE)}


@pytest.mark.parametrize("arguments, complaint", [
    ("reprot", "neither a command nor a file"), ("--frob", "unknown option"),
    ("info --sort pid", "info has no option --sort"), ("--sort size", "keys among"),
    ("--time noon", "14:31:07"), ("--time 08:00:02..08:00:01", "not a span"),
    ("--pid me", "numbers"), ("--time-quantum 0", "duration"), ("export -f svg", "pprof"),
    ("export -f perf", "-o FILE"), ("diff", "two files"), ("browse", "terminal"),
    ("script --context cpu", "--around"), ("--callers --callees", "one of")])
def test_mistakes_exit_2_and_name_the_remedy(whole, arguments, complaint):
    assert complaint in run(PROFVIEW, *arguments.split(), whole, status=2).stderr


def test_output_never_replaces_a_snapshot_or_is_left_half_written(whole, tmp_path):
    before = whole.read_bytes()
    run(PROFVIEW, "html", "-o", whole, whole, status=2)
    run(PROFVIEW, "html", "-o", tmp_path / "page", tmp_path / "absent", status=1)
    assert whole.read_bytes() == before and list(tmp_path.iterdir()) == [whole]
    assert "No space" in run(PROFVIEW, "script", "-o", "/dev/full", whole, status=1).stderr


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    file = generate(tmp_path / "big", "--samples", 5000)
    done = run("bash", "-o", "pipefail", "-c", '"$0" script "$1" | head -1', PROFVIEW, file)
    assert done.stdout.count("\n") == 1 and done.stderr == ""


def on_terminal(*arguments, **environment):
    ours, theirs = pty.openpty()
    inherited = {name: value for name, value in UTC.items() if name != "NO_COLOR"}
    with subprocess.Popen([PROFVIEW, *arguments], stdout=theirs,
                          env={**inherited, "TERM": "xterm", **environment}) as process:
        os.close(theirs)
        output = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                output += terminal.read(65536)
    assert process.returncode == 0
    return output.decode()


def test_pager_and_colour_are_for_terminals_only(whole):
    pager = "sed s/^/paged:/"
    assert on_terminal(whole, PAGER=pager).startswith("paged:\x1b[1mReason")
    assert on_terminal(whole, PAGER=pager, NO_COLOR="1").startswith("paged:Reason")
    assert on_terminal("--no-pager", whole, PAGER=pager).startswith("\x1b[1mReason")
    assert run(PROFVIEW, whole, env={**UTC, "PAGER": pager}).stdout.startswith("Reason")
