"""The package on a clean Debian: it starts by itself, hardened, and keeps strangers out."""

import re

import pytest

import service
from harness import ROOT, profview

CAPABILITIES = {"DAC_READ_SEARCH": 2, "IPC_LOCK": 14, "SYS_PTRACE": 19, "SYS_ADMIN": 21,
                "SYSLOG": 34}


def process_status(guest, pid):
    return dict(re.findall(r"(?m)^(\w+):\s*(.*)$", guest.output(f"cat /proc/{pid}/status")))


@pytest.mark.short
def test_it_starts_by_itself_and_names_stacks_at_debians_defaults(guest):
    assert guest.started_by_itself
    assert guest.output("cat /proc/sys/kernel/perf_event_paranoid") == "3"
    assert guest.output("systemctl is-enabled profd.service profd.socket") == "enabled\nenabled"
    assert guest.property("StatusText")
    service.spin(guest, "plain", "User=nobody", "PrivateTmp=yes")
    service.wait_for_samples(guest)
    path = guest.output("profctl snapshot")
    assert guest.output(f"stat -c '%a %U %G' {path}") == "640 profd profd"
    guest.run(f"profview verify {path}")
    snapshot = guest.fetch(path)
    snapshot.assert_chain("plain", service.SPIN_CHAIN, share=0.8)
    assert any("do_syscall_64_[k]" in stack for stack in snapshot.folded())


@pytest.mark.short
def test_the_package_has_manuals_and_completions(guest):
    files = guest.output("dpkg -L profd").split()
    for name in "profd.8", "profctl.1", "profview.1", "profd.conf.5":
        assert f"/usr/share/man/man{name[-1]}/{name}.gz" in files
    version = re.search(r"version: '(.*?)'", (ROOT / "meson.build").read_text())[1]
    assert guest.output("dpkg-query -W -f '${Version}' profd").startswith(version)
    for program in "profctl", "profview":
        assert f"/usr/share/bash-completion/completions/{program}" in files
        assert f"/usr/share/zsh/vendor-completions/_{program}" in files
        assert guest.output(f"{program} --version") == f"{program} {version}"


@pytest.mark.short
def test_the_daemon_and_its_resolver_are_confined(guest):
    pid = guest.status()["pid"]
    resolver = guest.output(f"cat /proc/{pid}/task/*/children")
    daemon, child = process_status(guest, pid), process_status(guest, resolver)
    assert daemon["Uid"].split() == [guest.output("id -u profd")] * 4
    assert int(daemon["CapEff"], 16) == sum(1 << bit for bit in CAPABILITIES.values())
    assert int(child["CapEff"], 16) == int(child["CapPrm"], 16) == 0
    assert int(child["Seccomp_filters"]) > int(daemon["Seccomp_filters"]) > 0
    scores = guest.output(f"cat /proc/{pid}/oom_score_adj /proc/{resolver}/oom_score_adj")
    assert scores.split() == ["-900", "0"]
    report = guest.output("systemd-analyze security --threshold=28 profd.service")
    print(*[line for line in report.split("\n") if not line.startswith("✓")], sep="\n")


@pytest.mark.short
def test_only_root_and_the_group_can_trigger_or_read(guest):
    stranger = "setpriv --reuid=nobody --regid=nogroup --clear-groups"
    member = "setpriv --reuid=nobody --regid=nogroup --groups=profd"
    path = guest.output(f"{member} profctl snapshot")
    guest.run(f"{member} profview verify {path}")
    for command in "snapshot", "status", "list", "reload":
        assert "group profd" in guest.run(f"{stranger} profctl {command}", status=1).stderr
    assert "denied" in guest.run(f"{stranger} profview {path}", status=1).stderr
    assert not guest.succeeds(f"{stranger} ls /var/lib/profd")
    assert not guest.succeeds(f"{stranger} sh -c 'kill -USR2 {guest.status()['pid']}'")
    assert not guest.succeeds(f"{member} rm -f {path}")


@pytest.mark.short
def test_a_saved_snapshot_is_a_structured_journal_entry(guest):
    path = guest.output("profctl snapshot --reason 'for the journal'; journalctl --sync")
    entries = [entry for entry in guest.journal() if path in entry.values()]
    assert len(entries) == 1 and "for the journal" in entries[0].values()


@pytest.mark.short
def test_tracepoints_work_whether_or_not_tracefs_is_mounted(guest):
    for step in "umount /sys/kernel/tracing", "mount -t tracefs tracefs /sys/kernel/tracing":
        service.configure(guest, "[Recorder]\nEvent=sched:sched_process_exec\n",
                          then=f"{step}; systemctl restart profd")
        guest.run("/bin/true")
        assert "/bin/true" in profview("script", "--json", "--event", "sched:sched_process_exec",
                                       "--last", "3s", guest.snapshot())


@pytest.mark.short
def test_each_process_has_its_user_unit_cgroup_and_container(guest):
    container = "5f" * 32
    service.spin(guest, "inunit", "User=nobody")
    # As Docker's systemd driver does it.
    guest.start("runtime", f"systemd-run --scope --unit=docker-{container} "
                           "unshare --pid --mount --fork --kill-child spin contained")
    try:
        guest.wait_until("grep -qx contained /proc/[0-9]*/comm")
        service.wait_for_samples(guest, 200)
        snapshot = guest.snapshot()
    finally:
        guest.run(f"systemctl kill -s KILL docker-{container}.scope")
    fields = "executable", "uid", "cgroup", "unit", "container"
    identities = {comm: {tuple(sample[field] for field in fields)
                         for sample in snapshot.samples(comm)} for comm in ("inunit", "contained")}
    scope = f"docker-{container}.scope"
    assert identities == {
        "inunit": {("/usr/local/bin/spin", 65534, "/system.slice/test-inunit.service",
                    "test-inunit.service", "")},
        "contained": {("/usr/local/bin/spin", 0, f"/system.slice/{scope}", scope, container)},
    }


def test_the_documented_drop_in_does_without_sys_admin(guest):
    text = (ROOT / "docs/security.md").read_text()
    paranoid = "/proc/sys/kernel/perf_event_paranoid"
    guest.run(f"echo 2 >{paranoid}")
    try:
        service.override(guest, re.search(r"```ini\n\[Service\]\n(.*?)```", text, re.S)[1])
        status = guest.status()
        effective = int(process_status(guest, status["pid"])["CapEff"], 16)
        assert not effective & 1 << CAPABILITIES["SYS_ADMIN"] and status["waits"]["enabled"]
        service.spin(guest, "lesser", "User=nobody")
        service.wait_for_samples(guest)
        guest.snapshot().assert_chain("lesser", service.SPIN_CHAIN, share=0.7)
    finally:
        guest.run(f"echo 3 >{paranoid}")
