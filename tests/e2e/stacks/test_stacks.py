"""All the known-answer workloads, recorded once and read after their files are gone."""

import platform
import shutil
from collections import Counter, defaultdict

import pytest

import harness
from stack_cases import CASES, EXPECTED, GO_MAIN, GO_SYSTEM, run_go

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the workloads are x86_64's")


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")
    daemon = harness.Daemon(folder / "profd", "Frequency=999")
    try:
        for number, case in enumerate(CASES):
            (folder / f"work/{number}").mkdir(parents=True)
            case(folder / f"work/{number}")
        shutil.rmtree(folder / "work")
        snapshot = daemon.snapshot()
        assert daemon.status()["resolver_restarts"] == 0, daemon.log()
    finally:
        daemon.stop()
    by_comm = defaultdict(Counter)
    for stack, count in snapshot.folded().items():
        by_comm[stack.split(";")[0]][stack] = count
    return by_comm


@pytest.mark.parametrize("comm", EXPECTED)
def test_true_chain(stacks, comm):
    harness.assert_chain(stacks[comm], EXPECTED[comm], share=0.8)


@pytest.mark.parametrize("comm, name", [
    ("first-library", "omega"), ("second-library", "alpha"), ("old-contents", "omega"),
    ("new-contents", "alpha"), ("pid-first", "second_leaf"), ("pid-second", "first_leaf"),
    ("replaced-old", "new_leaf"), ("replaced-new", "old_leaf"), ("overlay", "host_leaf"),
    ("before-exec", "second_leaf"), ("debuglink-stale", "leaf"), ("jit-overlap", "replaced"),
    ("jit-symlink", "stolen"), ("jit-hardlink", "stolen"), ("jit-foreign", "generated"),
])
def test_not_one_sample_has_the_wrong_name(stacks, comm, name):
    assert stacks[comm]
    assert not [stack for stack in stacks[comm] if name in stack.split(";", 1)[1]]


@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_stubs_are_named(stacks, linker):
    assert any(stack.endswith(("call_stubs;abs@plt", "call_stubs;abs$plt"))
               for stack in stacks[f"stubs-{linker}"])


@pytest.mark.plain_only
def test_a_recent_go_stripped_and_linked_with_c(profd, tmp_path):
    options = {"compiler": harness.conda_program("go-nocgo=1.26", "go"), "cgo": True}
    daemon = profd("Frequency=999")
    run_go(tmp_path, "system", "switches", "-ldflags=-s -w", **options)
    run_go(tmp_path, "calls-c", "calls_c", "-ldflags=-s -w", **options)
    snapshot = daemon.snapshot()
    snapshot.assert_chain("system", GO_MAIN + r"main\.trace;runtime\.Stack;" + GO_SYSTEM, share=0.7)
    snapshot.assert_chain("calls-c", GO_MAIN + r"main\.checkout;([^;]+;)+runtime\.cgocall;"
                          r"runtime\.asmcgocall(;[^;]+)+", share=0.7)
