"""The built programs on each of the kernels in kernels.py."""

import re

import pytest

import harm_checks
import kernels
from harness import WORKLOADS, need_root
from stack_cases import CHAIN, ROOTED
from tenants import BYSTANDER_UID

AS_BYSTANDER = f"{kernels.SETPRIV} --reuid={BYSTANDER_UID} --regid={BYSTANDER_UID} --clear-groups"
KERNEL_COMPLAINT = re.compile(r"\bBUG\b|WARNING:|scheduling while atomic|detected stall")
POOL_THREADS = 3000
POOL_ROUNDS = 4
STALLS = 4
COMPUTE_MS = 200


def on_every_kernel(short=None):
    names = [pytest.param(name, marks=[pytest.mark.short] if name == short else [])
             for name in kernels.KERNELS]
    return pytest.mark.parametrize("kernel", names)


@pytest.fixture
def bare(kernel, tmp_path):
    """A guest in which profd is recording. Its kernel must have no complaint at the end."""
    need_root()
    with kernels.BareGuest(kernels.fetch(kernel), tmp_path, memory="512M") as guest:
        guest.boot()
        # What the kernel says of an emulated CPU is not profd's doing.
        guest.run("dmesg -c")
        guest.start_profd()
        yield guest
        print(guest.output("uname -r; cat /tmp/profd.log"))
        log = guest.output("dmesg")
        assert not KERNEL_COMPLAINT.search(log), log


def await_pool_rounds(guest, count):
    guest.run(f"until [ $(wc -l </tmp/rounds) -ge {count} ]; do kill -0 $(cat /tmp/pool); sleep 1; "
              "done", timeout=150)


@on_every_kernel(short="6.1")
def test_a_growing_thread_pool_in_full_memory_harms_nobody(bare, kernel):
    bare.add_program(WORKLOADS / "harm/threads.c")
    bare.add_program(WORKLOADS / "harm/bystander.c")
    bare.run(f"""
        echo 100000 >/proc/sys/kernel/threads-max
        touch /tmp/rounds
        threads pool {POOL_THREADS} </dev/vda >/tmp/rounds &
        echo $! >/tmp/pool""")
    await_pool_rounds(bare, 1)
    # A real-time kernel's new threads have their waits recorded only after about a second.
    delay_seconds = 3 if kernel.endswith("-rt") else 0
    bare.run(f"sleep {delay_seconds} | {AS_BYSTANDER} bystander {STALLS} {COMPUTE_MS} 300")
    await_pool_rounds(bare, POOL_ROUNDS)
    snapshot = bare.snapshot()
    bare.run("kill $(cat /tmp/pool)")
    assert int(bare.output("sed -n 's/^pgsteal_kswapd //p' /proc/vmstat")) > 0
    harm_checks.assert_bystanders_stacks(snapshot, STALLS * COMPUTE_MS)
    if kernel == "5.10":
        for facts in bare.status(), snapshot.info():
            assert not facts["waits"]["enabled"]
            assert "5.15" in facts["waits"]["why"]
    else:
        assert snapshot.info()["waits"]["enabled"], snapshot.info()["waits"]
        harm_checks.assert_bystanders_stalls(snapshot, STALLS)


@on_every_kernel(short="6.12.43")
def test_a_program_on_a_new_overlay_has_names_and_stacks(bare):
    bare.add_program(WORKLOADS / "chain.c", "-static")
    bare.run("""
        cd /tmp
        mkdir lower upper work root
        mv /usr/local/bin/chain lower
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root
        chroot root /chain contained 1500""")
    bare.snapshot().assert_chain("contained", ROOTED + CHAIN, share=0.8)


@on_every_kernel()
def test_code_moved_into_an_unloaded_librarys_place_does_not_take_its_names(bare):
    bare.add_program(WORKLOADS / "harm/plugin_host.c")
    bare.add_program(WORKLOADS / "chain.c", "-shared", "-fPIC", "-DLIBRARY", name="plugin.so")
    bare.run(f"{AS_BYSTANDER} plugin_host replace /usr/local/bin/plugin.so 700")
    harm_checks.assert_moved_code_has_no_stale_names(bare.snapshot())
