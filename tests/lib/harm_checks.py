"""What snapshots of tests/workloads/harm/ must show, on the host and in guests."""

from harness import json_lines, profview
from tenants import BYSTANDER_COMM, peak_rss_mib, whole_share
from wait_checks import assert_stack, waits_of

MOST_RSS_MIB = 96
DEFAULT_FREQUENCY = 99
LIBRARY_NAMES = {"outer", "inner", "leaf"}


def stacks_of(snapshot, *options):
    """profview does the choosing, since a hostile workload's stacks can run to gigabytes."""
    samples = json_lines(profview("script", "--json", *options, snapshot, status=None))
    return [sample["stack"] for sample in samples]


def assert_bystanders_stacks(snapshot, computed_ms):
    stacks = stacks_of(snapshot, "--comm", BYSTANDER_COMM)
    # Where samples fall is a matter of chance, on a machine that has other work.
    least = computed_ms / 1000 * DEFAULT_FREQUENCY / 2
    assert len(stacks) >= least, "the bystander's samples are missing"
    share = whole_share(stacks)
    assert share >= 0.95, f"{share:.0%} of the bystander's stacks are whole"
    assert sum("compute" in stack for stack in stacks) >= least


def assert_bystanders_stalls(snapshot, count):
    waits = waits_of(snapshot, "--comm", BYSTANDER_COMM)
    stalls = [wait for wait in waits if wait["state"] == "sleeping"]
    # On a crowded machine the kernel now and then can't sample a wait. That must be counted.
    was_one_missed = any(loss["cause"] == "could not be sampled"
                         for loss in snapshot.info()["losses"])
    least = count - 1 if was_one_missed else count
    assert least <= len(stalls) <= count, f"{len(stalls)} of the bystander's {count} stalls"
    for stall in stalls:
        assert_stack(stall, r"main;stall;.*unix_stream")


def assert_small(proc_status):
    peak_mib = peak_rss_mib(proc_status)
    assert peak_mib < MOST_RSS_MIB, f"the daemon grew to {peak_mib:.0f} MiB"


def assert_moved_code_has_no_stale_names(snapshot):
    """For `plugin_host replace`."""
    assert any(LIBRARY_NAMES <= set(stack) for stack in stacks_of(snapshot, "--comm", "loaded"))
    moved = stacks_of(snapshot, "--comm", "moved")
    stale = [stack for stack in moved if LIBRARY_NAMES & set(stack)]
    assert moved
    assert not stale, f"{len(stale)} of {len(moved)} samples have the unloaded library's names"
