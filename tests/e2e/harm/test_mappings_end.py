"""perf reports no munmap or mremap, and a device and inode do not always mean one file."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

import harm_checks
import tenants
from harness import read_proc, run, wait_until
from stack_cases import chain_program, library
from tenants import Tenant

# Ten seconds are promised. The rest is for a busy machine.
LET_GO_SECONDS = 15
SUBVOLUMES = ("alpha", "omega")


def files_held(daemon):
    """What the daemon and its resolver have open or mapped, as text."""
    lines = []
    for pid in daemon.process.pid, *daemon.children():
        lines.append(read_proc(pid, "maps"))
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(FileNotFoundError):
                lines.append(os.readlink(descriptor))
    return "\n".join(lines)


def test_unloaded_libraries_and_freed_memfds_are_let_go(stage):
    stage.record("Frequency=499")
    hosts = {}
    for kind in "file", "memfd":
        for children in 0, 3:
            leaf = f"{kind}_with_{children}_children"
            plugin = library(stage.folder, leaf)
            hosts[leaf] = stage.start_until_ready(
                Tenant(f"exec plugin_host {kind} {plugin} {children}"))
    stacks = stage.await_stacks("loaded")
    assert {frame for stack in stacks for frame in stack} >= set(hosts)
    for host in hosts.values():
        host.stdin.write(b"\n")
        tenants.await_ready(host)

    def pinned():
        held = files_held(stage.daemon)
        return [leaf for leaf in hosts if leaf in held]

    with suppress(AssertionError):
        wait_until(lambda: not pinned(), LET_GO_SECONDS)
    assert pinned() == []


@pytest.mark.parametrize("life_ms", [300, 1800])
def test_code_moved_into_an_unloaded_librarys_place_does_not_take_its_names(stage, life_ms):
    plugin = library(stage.folder, "leaf")
    stage.record("Frequency=499")
    stage.run(Tenant(f"exec plugin_host replace {plugin} {life_ms // 3}"))
    harm_checks.assert_moved_code_has_no_stale_names(stage.daemon.snapshot())


@pytest.fixture
def btrfs_image(stage):
    """Each subvolume has its own `app`, and all of those have one inode number."""
    image = stage.folder / "image"
    run("truncate", "--size=120M", image)
    run("mkfs.btrfs", "--quiet", image)
    for name in SUBVOLUMES:
        chain_program(stage.folder, f"-DLEAF={name}_leaf", name=name)
    inodes = run("unshare", "--mount", "sh", "-ec", """
        mount -o loop image /tmp
        for name; do
            btrfs --quiet subvolume create /tmp/$name
            cp $name /tmp/$name/app
        done
        stat --format=%i /tmp/*/app""", "-", *SUBVOLUMES, cwd=stage.folder).stdout
    assert len(set(inodes.split())) == 1
    return image


@pytest.mark.parametrize("started", ["before profd", "after profd"])
def test_files_with_one_inode_on_two_subvolumes_keep_their_own_names(stage, btrfs_image, started):
    if started == "after profd":
        stage.record("Frequency=499")
    for name in SUBVOLUMES:
        mount = f"mount -o loop,subvol={name} {btrfs_image} /tmp"
        app = stage.start(Tenant(f"exec /tmp/app {name} 600000", mount_tmp=mount))
        wait_until(lambda: read_proc(app.pid, "comm") == f"{name}\n")
    if started == "before profd":
        stage.record("Frequency=499")
    for name in SUBVOLUMES:
        frames = {frame for stack in stage.await_stacks(name) for frame in stack}
        assert {frame for frame in frames if frame.endswith("_leaf")} == {f"{name}_leaf"}
