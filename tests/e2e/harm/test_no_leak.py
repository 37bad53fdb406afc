"""A snapshot has no name that the process's owner could not read, and no data inside a name."""

import os
import secrets
import shlex
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, profview, read_proc, run
from stack_cases import chain_program
from tenants import HOG_UID, Tenant

HIDDEN_NAME = "only_in_the_debug_file"


def place(source, path, mode, owner=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, path)
    path.chmod(mode)
    os.chown(path, owner, owner)
    return path


class StrippedApp:
    """A tenant's program in its own folder, beside a folder that only root may enter."""

    def __init__(self, folder, workshop):
        self.home = folder / "home"
        self.private = folder / "private"
        self.private.mkdir(mode=0o700)
        self.build_id = secrets.token_hex(20)
        self.debug = workshop / "app.debug"
        built = chain_program(workshop, "-static", f"-DLEAF={HIDDEN_NAME}",
                              f"-Wl,--build-id=0x{self.build_id}")
        run("objcopy", "--only-keep-debug", built, self.debug)
        run("objcopy", "--strip-all", f"--add-gnu-debuglink={self.debug}", built)
        self.program = place(built, self.home / "app", 0o755, HOG_UID)
        os.chown(self.home, HOG_UID, HOG_UID)
        self.is_in_chroot = False

    def symlinked_folder(self):
        place(self.debug, self.private / "app.debug", 0o644)
        (self.home / ".debug").symlink_to(self.private)

    def symlinked_file(self):
        target = place(self.debug, self.private / "app.debug", 0o644)
        (self.home / "app.debug").symlink_to(target)

    def hard_link(self):
        target = place(self.debug, self.private / "app.debug", 0o600)
        (self.home / "app.debug").hardlink_to(target)

    def closed_folder(self):
        place(self.debug, self.home / ".debug/app.debug", 0o644)
        (self.home / ".debug").chmod(0o700)

    def closed_build_id_path(self):
        self._place_by_build_id(0o600)

    def open_build_id_path(self):
        self._place_by_build_id(0o644)

    def owners_file(self):
        place(self.debug, self.home / ".debug/app.debug", 0o600, HOG_UID)

    def _place_by_build_id(self, mode):
        name = f"{self.build_id[:2]}/{self.build_id[2:]}.debug"
        place(self.debug, self.home / "usr/lib/debug/.build-id" / name, mode)
        self.is_in_chroot = True

    def start(self, stage):
        if self.is_in_chroot:
            stage.launch(["chroot", f"--userspec={HOG_UID}:{HOG_UID}", f"--groups={HOG_UID}",
                          self.home, "/app", "stripped", "600000"])
        else:
            stage.start(Tenant(f"exec {self.program} stripped 600000"))


@pytest.mark.parametrize("arrange, is_readable", [
    (StrippedApp.symlinked_folder, False),
    (StrippedApp.symlinked_file, False),
    (StrippedApp.hard_link, False),
    (StrippedApp.closed_folder, False),
    (StrippedApp.closed_build_id_path, False),
    (StrippedApp.open_build_id_path, True),
    (StrippedApp.owners_file, True),
])
def test_a_debug_file_is_read_only_if_the_owner_could(stage, tmp_path, arrange, is_readable):
    app = StrippedApp(stage.folder, tmp_path)
    arrange(app)
    stage.record("Frequency=499")
    app.start(stage)
    stacks = stage.await_stacks("stripped")
    is_named = any(HIDDEN_NAME in stack for stack in stacks)
    assert is_named == is_readable


def start_jit(stage, name):
    """Returns the path of its map, which calls its code NAME."""
    parent = stage.start_until_ready(Tenant(f"exec generated workers 1 1 {shlex.quote(name)}"))
    worker = int(read_proc(parent.pid, f"task/{parent.pid}/children"))
    return Path(f"/proc/{worker}/root/tmp/perf-{worker}.map")


def names_of_generated_code(stage):
    stacks = stage.await_stacks("generated")
    names = {stack[stack.index("callback") - 1] for stack in stacks if "callback" in stack}
    assert names
    return names


@pytest.mark.parametrize("mode, is_readable", [(0o600, False), (0o644, True)], ids=["600", "644"])
def test_roots_jit_map_is_read_only_if_the_owner_could(stage, mode, is_readable):
    jit_map = start_jit(stage, "from_roots_map")
    os.chown(jit_map, 0, 0)
    jit_map.chmod(mode)
    stage.record("Frequency=499")
    is_named = "from_roots_map" in names_of_generated_code(stage)
    assert is_named == is_readable


@pytest.mark.parametrize("name", [
    "void Shop$$Lambda$1/0x00007f3a5c000a08.run()",
    "void Shop$$Lambda/0x00007f3a5c000a08.run()",
    "java.lang.Object Shop.LambdaForm$MH/0x00007f3a5c000a08.invoke(java.lang.Object)",
], ids=["lambda of Java 17", "lambda of Java 21", "method handle"])
def test_a_jit_name_loses_its_address_and_keeps_the_rest(stage, name):
    stage.record("Frequency=499")
    start_jit(stage, name)
    names = names_of_generated_code(stage)
    assert not [found for found in names if "7f3a5c000a08" in found]
    assert [found for found in names if "Shop" in found and "Lambda" in found]


def test_the_text_of_a_regular_expression_stays_out_of_the_snapshot(stage):
    password = "hunter" + secrets.token_hex(2)
    script = shutil.copy(WORKLOADS / "harm/redact.js", stage.folder)
    stage.record("Frequency=499")
    node = stage.start_until_ready(Tenant(
        f"cd /tmp; PASSWORD={password} exec node --perf-basic-prof "
        f"--interpreted-frames-native-stack {script}"))
    snapshot = stage.snapshot_when(
        lambda snapshot: profview("script", "--json", "--pid", node.pid, snapshot,
                                  status=None).count("redact") >= 200)
    assert password in read_proc(node.pid, f"root/tmp/perf-{node.pid}.map")
    has_leaked = password in profview("script", "--json", snapshot)
    assert not has_leaked
