"""The unwinder against an independent one, and on architectures that this machine can't run."""

import json
import re
import struct
import sys
from collections import Counter

import pytest

from harness import BUILD, compile_workload, need_root, run

TOOLS = BUILD / "tests/tools"
EM_RISCV, EM_CSKY = 243, 252


@pytest.mark.plain_only
def test_libunwind_finds_the_same_callers_in_real_programs(tmp_path):
    need_root()
    source = tmp_path / "many.cpp"
    source.write_text("#include <regex>\n#include <future>\n" + "".join(
        f'bool f{i}(std::string s) {{ return std::regex_match(s, std::regex("a{i}")); }}\n'
        for i in range(300)))
    programs = [
        [run("g++", "-print-prog-name=cc1plus").stdout.strip(), "-quiet", "-O2", "-D_GNU_SOURCE",
         "-imultiarch", run("gcc", "-print-multiarch").stdout.strip(), source, "-o", "-"],
        [sys.executable, "-c", "import json, re, zlib\nwhile True: re.findall(r'\\d', str(zlib."
         "compress(json.dumps(sorted(map(str, range(3000)), key=hash)).encode())))"],
        ["sqlite3", ":memory:", "select count(distinct printf('%x', value * 7919 % 100003)) "
         "from generate_series(1, 1e9)"],
    ]
    total = Counter()
    for program in programs:
        done = run(TOOLS / "compare_libunwind", 4000, *program)
        counts = json.loads(done.stdout)
        assert counts["disagreements"] == 0, done.stderr
        total.update(counts)
    print(dict(total))
    assert total["samples"] >= 10000
    assert total["frames"] >= 8 * total["samples"]


@pytest.mark.parametrize("library", ["libc.so.6", "libsqlite3.so.0"])
def test_rules_inferred_from_real_code_agree_with_its_tables(library):
    done = run(TOOLS / "compare_inference", f"/usr/lib/x86_64-linux-gnu/{library}")
    counts = json.loads(done.stdout)
    assert counts["to_return"] > 0.8 * counts["calls"] and counts["from_start"] > 100
    assert counts["disagreements"] <= 0.001 * counts["calls"], done.stderr


def test_riscv64_stack_of_a_program_under_emulation(tmp_path):
    libraries = "/usr/riscv64-linux-gnu"
    program = compile_workload("dump_self.c", tmp_path / "program", "-fasynchronous-unwind-tables",
                               compiler="riscv64-linux-gnu-gcc")
    mappings = run("qemu-riscv64", "-L", libraries, program, tmp_path / "dump").stdout
    stack = run(TOOLS / "unwind_dump", EM_RISCV, 8, tmp_path / "dump",
                *mappings.replace(" /lib", f" {libraries}/lib").split()).stdout
    assert re.fullmatch(r"complete;_start;__libc_start_main;[^;]*;main;sorter;([^;]*;)+compare;"
                        r"leaf\n", stack)


def csky_program():
    """Four functions of 0x100 bytes from 0x8000 on, with a table for each kind of frame."""
    def entry(body):
        body += bytes(-len(body) % 4)
        return struct.pack("<I", len(body)) + body

    def saved(register, words_below_cfa):
        return bytes([0x80 | register, words_below_cfa])

    functions = {
        "_start": b"\x07\x0f",  # lr is undefined.
        "main": b"\x0c\x08\x08" + saved(15, 1) + saved(8, 2),  # CFA = r8 + 8.
        "middle": b"\x0e\x10" + saved(15, 1) + saved(8, 3),  # CFA = sp + 16.
        "leaf": b"",  # The caller is still in lr.
    }
    # Code factor 2, data factor -4, the return address in r15, and CFA = r14.
    frames = entry(struct.pack("<I", 0) + b"\x01\x00\x02\x7c\x0f" + b"\x0c\x0e\x00")
    symbols, names = bytes(16), b"\0.eh_frame\0"
    for number, (name, rules) in enumerate(functions.items()):
        start = 0x8000 + number * 0x100
        frames += entry(struct.pack("<III", len(frames) + 4, start, 0x100) + rules)
        symbols += struct.pack("<IIIBBH", len(names), start, 0x100, 0x12, 0, 1)
        names += name.encode() + b"\0"
    body, sections = bytes(0x400), bytes(40)
    for name, kind, link, data in ((1, 1, 0, frames + bytes(4)), (0, 2, 3, symbols),
                                   (0, 3, 0, names)):
        sections += struct.pack("<10I", name, kind, 0, 0, 0x1000 + len(body), len(data), link, 0,
                                1, 16 * (kind == 2))
        body += data + bytes(-len(data) % 4)
    header = b"\x7fELF\x01\x01\x01".ljust(16, b"\0") + struct.pack(
        "<HHIIIIIHHHHHH", 2, EM_CSKY, 1, 0x8000, 52, 0x1000 + len(body), 0x20000000, 52, 32, 1, 40,
        4, 3)
    segment = struct.pack("<8I", 1, 0x1000, 0x8000, 0x8000, 0x400, 0x400, 5, 0x1000)
    return (header + segment).ljust(0x1000, b"\0") + body + sections


def test_csky_stack_in_a_built_file(tmp_path):
    (tmp_path / "program").write_bytes(csky_program())
    sp, clobbered = 0x7000_0000, 0xdead
    # perf's order: tls, lr, pc, sp, r0 to r13, r16 to r30.
    registers = [0, 0x8210, 0x8310, sp] + [clobbered] * 29
    stack = [0, sp + 32, 0, 0x8120] + [0] * 4 + [0, 0x8010]
    (tmp_path / "dump").write_bytes(struct.pack("<33Q10I", *registers, *stack))
    done = run(TOOLS / "unwind_dump", EM_CSKY, 4, tmp_path / "dump", 0x8000, 0x8400, 0x1000,
               tmp_path / "program")
    assert done.stdout == "complete;_start;main;middle;leaf\n"
