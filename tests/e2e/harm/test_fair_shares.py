"""A tenant that runs over a budget hurts only itself, and is named."""

import pytest

import harm_checks
import tenants
from harness import wait_until
from service_helpers import rule
from tenants import BYSTANDER_COMM, BYSTANDER_UID

STALLS = 8


@pytest.mark.parametrize("hog", ["new-stacks", "long-jit-names"])
def test_a_hog_evicts_only_its_own_history(stage, hog):
    stage.record("HistorySize=1M", "Frequency=499")
    stage.run_bystander()
    stage.start_hog(hog)
    stage.assert_bystander_whole()
    stage.assert_hog_blamed("history")
    stage.assert_bystander_whole()


def test_a_hog_that_maps_many_files_leaves_later_programs_their_names(stage):
    stage.record()
    stage.start_hog("many-files")
    stage.run_bystander()
    stage.assert_bystander_whole()
    stage.assert_hog_blamed()
    stage.assert_daemon_small()


def test_a_hogs_naps_hide_no_stall_from_the_record_or_from_a_rule(stage):
    stage.record("Trigger stall.Wait=200ms", f"Trigger stall.Comm={BYSTANDER_COMM}",
                 "Trigger stall.Cooldown=0")
    stage.start_hog("napping-threads")
    for count in range(1, STALLS + 1):
        stage.run(tenants.bystander(rounds=1, compute_ms=0, stall_ms=300), BYSTANDER_UID)
        # Stalls that a rule sees at the same moment would fire it only once.
        wait_until(lambda: rule(stage.daemon, "stall")["fired"] >= count)
    harm_checks.assert_bystanders_stalls(stage.daemon.snapshot(), STALLS)
    stage.assert_hog_blamed("waits")
