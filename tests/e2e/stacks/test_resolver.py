"""Hostile files, and a resolver that dies or hangs, cost no more than their own names."""

import os
import random
import signal
import struct
from pathlib import Path

import pytest

from harness import compile_workload, read_proc, run, wait_until

CHAIN = "main;outer;inner;leaf"


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return compile_workload("chain.c", tmp_path_factory.mktemp("chain") / "chain", "-g")


def resolver_of(daemon):
    def is_resolver(pid):
        return "Seccomp:\t2" in read_proc(pid, "status")
    return wait_until(lambda: list(filter(is_resolver, daemon.children())))[0]


def test_the_resolver_holds_no_privilege_and_no_file(profd, chain):
    daemon = profd()
    run(chain)
    daemon.snapshot()
    process = Path(f"/proc/{resolver_of(daemon)}")
    status = dict(line.split(":\t", 1) for line in (process / "status").read_text().splitlines())
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapAmb", "CapBnd")} == {0}
    assert status["NoNewPrivs"] == "1" and "0" not in status["Uid"].split()
    wait_until(lambda: len(list((process / "fd").iterdir())) == 4)


@pytest.mark.parametrize("misfortune", [signal.SIGKILL, signal.SIGSTOP])
def test_a_dead_or_hung_resolver_is_replaced(profd, chain, misfortune):
    daemon = profd("Frequency=499")
    run(chain, "before", "100")
    daemon.snapshot()
    os.kill(resolver_of(daemon), misfortune)
    run(chain, "during", "100")
    snapshot = daemon.snapshot()
    snapshot.assert_chain("before", CHAIN)
    snapshot.assert_chain("during", CHAIN)
    assert daemon.status()["resolver_restarts"] == 1


def section_headers(data):
    offset, = struct.unpack_from("<Q", data, 0x28)
    return [offset + 64 * i for i in range(1, struct.unpack_from("<H", data, 0x3c)[0])]


def endless_sections(data, _):
    struct.pack_into("<Q", data, section_headers(data)[0] - 64 + 32, 1 << 31)
    struct.pack_into("<H", data, 0x3c, 0)


def huge_sections(data, _):
    for header in section_headers(data):
        struct.pack_into("<Q", data, header + 32, 1 << 39)


def scrambled(data, seed):
    """Damages all that the loader does not read: tables, symbols and the section headers."""
    generator = random.Random(seed)
    names, = struct.unpack_from("<Q", data, section_headers(data)[-1] + 24)
    spans = [(section_headers(data)[0], 64 * len(section_headers(data)))]
    for header in section_headers(data):
        name, _, _, address, offset, size = struct.unpack_from("<IIQQQQ", data, header)
        if not address or data.startswith(b".eh_frame", names + name):
            spans.append((offset, size))
    for offset, size in spans:
        for _ in range(1 + size // 100):
            data[offset + generator.randrange(size)] = generator.randrange(256)


def test_damaged_programs_cost_only_their_own_names(profd, chain, tmp_path):
    daemon = profd("Frequency=999")
    for seed, damage in enumerate([endless_sections, huge_sections] + [scrambled] * 20):
        data, program = bytearray(chain.read_bytes()), tmp_path / f"damaged{seed}"
        damage(data, seed)
        program.write_bytes(data)
        program.chmod(0o755)
        if damage is not scrambled:
            os.truncate(program, 1 << 40)  # Sparse.
        run(program, "damaged", "15")
        run(chain, "bystander", "5")
    snapshot = daemon.snapshot()
    snapshot.assert_chain("bystander", CHAIN, share=0.8)
    assert snapshot.folded("damaged").total() > 200


def test_a_library_truncated_under_its_user_gets_no_wrong_names(profd, chain, tmp_path):
    library = compile_workload("chain.c", tmp_path / "lib.so", "-shared", "-fPIC", "-DLIBRARY")
    (tmp_path / "stump").write_bytes(library.read_bytes()[:5000])
    daemon = profd("Frequency=999")
    run(compile_workload("life.c", tmp_path / "life"), "overwrite", library, tmp_path / "stump",
        status=None, cwd=tmp_path)
    run(chain, "bystander")
    snapshot = daemon.snapshot()
    snapshot.assert_chain("bystander", CHAIN)
    snapshot.assert_chain("old-contents", r"(outer;inner;leaf|\[truncated\];\[unknown\])")
    assert daemon.status()["resolver_restarts"] == 0


def test_a_debug_link_to_a_fifo_does_not_block(profd, tmp_path):
    program = compile_workload("chain.c", tmp_path / "chain", "-s")
    (tmp_path / "names").write_text("")
    run("objcopy", f"--add-gnu-debuglink={tmp_path}/names", program)
    (tmp_path / "names").unlink()
    os.mkfifo(tmp_path / "names")
    daemon = profd("Frequency=999")
    run(program, "linked")
    daemon.snapshot().assert_chain("linked", r"__libc_start_main(;[^;]+){2}(;\[unknown\]){3}")
    assert daemon.status()["resolver_restarts"] == 0
