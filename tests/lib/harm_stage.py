"""Runs hostile tenants and a bystander beside a daemon, each as a user without privilege."""

import time

import harm_checks
import tenants
from harness import SANITIZED, read_proc, run, wait_until
from rig import running
from tenants import BYSTANDER_UID, HOG_UID

ROUNDS = 3
COMPUTE_MS = 200
STALL_MS = 150
# Generous, since the daemon may put a hog's work off.
PATIENCE_SECONDS = 60


def uids_over_budget(facts, budget=None):
    """Takes a status, or a snapshot's info."""
    return {entry["uid"] for entry in facts.get("over_budget", [])
            if budget in (None, entry["budget"])}


class Stage:
    def __init__(self, profd, programs, folder, processes):
        self._profd = profd
        self._programs = programs
        self._processes = processes
        self.folder = folder
        self.daemon = None

    def record(self, *settings, **options):
        self.daemon = self._profd(*settings, wrapper=tenants.AT_SERVICE_PRIORITY, **options)

    def launch(self, command):
        return self._processes.enter_context(running(command))

    def start(self, tenant, uid=HOG_UID):
        return self.launch(tenant.command(uid, self._programs))

    def start_until_ready(self, tenant, uid=HOG_UID):
        process = self.start(tenant, uid)
        tenants.await_ready(process)
        return process

    def start_hog(self, name):
        return self.start_until_ready(tenants.hostile()[name])

    def run(self, tenant, uid=HOG_UID):
        run(*tenant.command(uid, self._programs), cwd="/")

    def run_bystander(self):
        self.run(tenants.bystander(ROUNDS, COMPUTE_MS, STALL_MS), BYSTANDER_UID)

    def snapshot_when(self, condition):
        def look():
            time.sleep(0.2)
            snapshot = self.daemon.snapshot()
            return condition(snapshot) and snapshot
        return wait_until(look, PATIENCE_SECONDS)

    def await_stacks(self, comm):
        """Enough stacks of that thread to judge by."""
        snapshot = self.snapshot_when(
            lambda snapshot: len(harm_checks.stacks_of(snapshot, "--comm", comm)) >= 30)
        return harm_checks.stacks_of(snapshot, "--comm", comm)

    def assert_bystander_whole(self):
        """Returns the snapshot that shows it."""
        snapshot = self.daemon.snapshot()
        harm_checks.assert_bystanders_stacks(snapshot, ROUNDS * COMPUTE_MS)
        harm_checks.assert_bystanders_stalls(snapshot, ROUNDS)
        assert BYSTANDER_UID not in uids_over_budget(snapshot.info())
        return snapshot

    def assert_daemon_small(self):
        """A sanitizer's own memory would drown the daemon's."""
        if not SANITIZED:
            harm_checks.assert_small(read_proc(self.daemon.process.pid, "status"))

    def assert_hog_blamed(self, budget=None):
        def is_blamed():
            time.sleep(0.1)
            status = self.daemon.status()
            assert "over_budget" in status
            return HOG_UID in uids_over_budget(status, budget)
        wait_until(is_blamed, PATIENCE_SECONDS)
        for facts in self.daemon.status(), self.daemon.snapshot().info():
            assert HOG_UID in uids_over_budget(facts, budget)
            assert BYSTANDER_UID not in uids_over_budget(facts)
