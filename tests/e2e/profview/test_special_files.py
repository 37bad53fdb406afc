"""FIFOs, sockets and devices where profview looks for snapshots and debug files."""

import os
import re
import socket
import subprocess

import pytest

from harness import PROFVIEW, run
from view_files import FILE, UTC, sample, steady, stream, thread, view, view_json, write


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """It holds one of each thing that is no regular file, each named like a snapshot."""
    monkeypatch.chdir(tmp_path)
    os.mkfifo("fifo.profsnap")
    os.symlink("fifo.profsnap", "link.profsnap")
    os.symlink("/dev/zero", "device.profsnap")
    os.mkdir("folder.profsnap")
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("socket.profsnap")
    return tmp_path


@pytest.mark.parametrize("command", ["info", "verify"])
def test_only_the_regular_files_of_a_folder_are_read(folder, command):
    write(folder / "real", stream(steady(thread("web"), "main", 0, 1000)))
    os.symlink("real", "real.profsnap")
    done = run(PROFVIEW, command, "--json", folder)
    assert '"samples":100' in done.stdout and done.stderr.count("not a regular file") == 5


def test_a_folder_of_nothing_else_is_an_error(folder):
    assert "holds no *.profsnap file" in run(PROFVIEW, folder, status=1).stderr


def test_a_fifo_that_is_named_is_read(folder):
    write(folder / "real", stream(steady(thread("web"), "main", 0, 1000)))
    with subprocess.Popen(["cp", "real", "fifo.profsnap"]):
        assert view_json("info", "fifo.profsnap")["samples"] == 100


def file_with_frame(path, build_id, offset=0x1000):
    frame = {"kind": FILE, "path": str(path), "build_id": build_id, "offset": offset}
    return write("real", stream([sample(1, thread("web"), [frame])]))


def test_none_is_taken_for_a_binary_or_a_debug_file(folder):
    os.makedirs(".build-id/ab")
    os.mkfifo(".build-id/ab/cdef.debug")
    file = file_with_frame(folder / "link.profsnap", "abcdef")
    assert view("export", "--inline", "--debug-dir", folder, file) == "web;[unknown] 1\n"


@pytest.mark.parametrize("relative", [False, True])
def test_a_debug_file_that_links_to_a_fifo_gives_only_its_symbols(folder, relative):
    link = "fifo.profsnap" if relative else folder / "fifo.profsnap"
    # One unit with one function, whose name is in the linked file (DW_FORM_GNU_strp_alt).
    (folder / "app.s").write_text(f"""
        .text; .globl _start; .type _start, @function
        _start: nop; nop; .size _start, 2
        .section .debug_abbrev
        .uleb128 1, 0x11, 1, 0x11, 1, 0x12, 0xb, 0, 0
        .uleb128 2, 0x2e, 0, 3, 0x1f21, 0x11, 1, 0x12, 0xb, 0, 0, 0
        .section .debug_info
        .long 2f - 1f
        1: .short 4; .long 0; .byte 8
        .byte 1; .quad _start; .byte 2
        .byte 2; .long 0; .quad _start; .byte 2, 0
        2:
        .section .gnu_debugaltlink
        .asciz "{link}"; .fill 20, 1, 7
        """)
    run("gcc", "-nostdlib", "-static", "-Wl,--build-id=0xabcdef01", "-o", "app", "app.s")
    offset = re.search(r"\.text +PROGBITS +\w+ (\w+)", run("readelf", "-SW", "app").stdout)[1]
    file = file_with_frame(folder / "app", "abcdef01", int(offset, 16))
    assert run(PROFVIEW, "export", "--inline", file, env=UTC).stdout == "web;_start 1\n"
