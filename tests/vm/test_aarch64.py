"""The service on aarch64, on an emulated CPU that has pointer authentication."""

import re

import pytest

import cross
import harness
import service
from guest import Guest

THREAD = r"(\[unknown\]|thread_start);(\[unknown\]|start_thread);repeat"
LIBC = r"(;[^;]+){1,3}"
CHAINS = {
    # The kernel's trampoline stands between the interrupted code and the handler.
    "signal": rf"{THREAD};signal_self;raise{LIBC};__kernel_rt_sigreturn;on_signal;burn",
    "callback": rf"{THREAD};sort;qsort(_r)?{LIBC};compare;burn",
    "vdso": rf"{THREAD};read_clock;(__)?clock_gettime;__kernel_clock_gettime",
}


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    harness.need_root()
    image = cross.arm_debian()
    installed = cross.build_profd(image)
    guest = Guest(image, tmp_path_factory.mktemp("arm"), "aarch64", [f"{cross.TRIPLET}-gcc"])
    with guest:
        guest.boot()
        guest.run("tar --extract --keep-directory-symlink -C /", input=installed.read_bytes())
        guest.run("systemd-sysusers; systemctl daemon-reload; systemctl start profd", timeout=300)
        yield guest


@pytest.mark.parametrize("protection", ["none", "standard", "pac-ret+leaf+b-key"])
def test_true_stacks_without_frame_pointers(arm, protection):
    assert " paca " in arm.output("grep Features /proc/cpuinfo")
    name = "awkward-" + protection[:3]
    arm.add_program(service.PROGRAMS / "awkward.c", f"-mbranch-protection={protection}", name=name)
    code = harness.run(f"{cross.TRIPLET}-objdump", "-d", arm.folder / name).stdout
    assert bool(re.search(r"\bpaci[ab]sp\b", code)) == (protection != "none")
    arm.run("systemctl stop profd.service; systemctl start profd.service")
    arm.start(name, name)
    service.wait_for_samples(arm, 1000)
    path = arm.output(f"profctl snapshot; systemctl stop test-{name}; rm /usr/local/bin/{name}")
    snapshot = arm.fetch(path)
    assert snapshot.info()["architecture"] == "aarch64"
    assert arm.output(f"profview export --format folded {path}") == harness.profview(
        "export", "--format", "folded", snapshot).strip()
    for thread, chain in CHAINS.items():
        stacks = snapshot.folded(thread)
        harness.assert_chain(stacks, f"{thread};{chain}", share=0.3)
        rooted = sum(count for stack, count in stacks.items()
                     if re.match(f"{thread};{THREAD}", stack))
        print(f"{thread}: {rooted} of {stacks.total()} stacks reach their root")
        assert rooted >= 0.97 * stacks.total(), stacks
