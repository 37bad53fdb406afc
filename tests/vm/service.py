"""The installed service, as the tests change it and put it back."""

import time
from contextlib import contextmanager

import image
from guest import Guest
from harness import ROOT, need_root, wait_until

CONFIG_DROP_IN = "/etc/profd/profd.conf.d/test.conf"
UNIT_DROP_IN = "/etc/systemd/system/profd.service.d/test.conf"
PROGRAMS = ROOT / "tests/vm/programs"
SPIN_CHAIN = "_start;.*;main;spin_outer;spin_leaf"


def package():
    packages = list(ROOT.glob("build-deb/profd_*.deb"))
    assert len(packages) == 1, "run `./run deb` first"
    return packages[0]


@contextmanager
def installed(folder, **options):
    need_root()
    with Guest(image.debian(package()), folder, **options) as guest:
        guest.boot()
        guest.write("/root/profd.deb", package().read_bytes())
        guest.run("dpkg -i /root/profd.deb; sync", timeout=300)
        guest.started_by_itself = guest.succeeds("systemctl is-active profd.service")
        yield guest


def configure(guest, text, then="systemctl reload profd"):
    guest.write(CONFIG_DROP_IN, text)
    guest.run(then)


def override(guest, text):
    """Restarts the service with more lines under [Service]."""
    guest.write(UNIT_DROP_IN, f"[Service]\n{text}\n")
    guest.run("systemctl daemon-reload; systemctl restart profd")


def restore(guest):
    guest.run(f"""
        systemctl stop 'test-*'
        if [ -e {UNIT_DROP_IN} ]; then
            rm -f {UNIT_DROP_IN} {CONFIG_DROP_IN}
            systemctl daemon-reload
            systemctl restart profd
        elif [ -e {CONFIG_DROP_IN} ]; then
            rm {CONFIG_DROP_IN}
            systemctl reload-or-restart profd
        fi
        profctl status || {{ systemctl reset-failed; systemctl restart profd.socket profd; }}
        rm -f /var/lib/profd/*.profsnap""")


def spin(guest, name, *properties, threads=1):
    """Keeps a CPU busy in SPIN_CHAIN under this thread name, until the test ends."""
    guest.add_program(PROGRAMS / "spin.c")
    guest.start(name, f"spin {name} {threads}", "Type=exec", *properties)


def wait_for_samples(guest, count=100):
    """Waits until the history has grown. A guest's speed varies too much for a fixed time."""
    target = guest.status()["samples"] + count
    wait_until(lambda: time.sleep(0.3) or guest.status()["samples"] >= target, 90)


def wait_for_restart(guest, old_pid):
    guest.wait_until(f"[ $(systemctl show --value -p MainPID profd) != {old_pid} ] && "
                     "systemctl is-active profd")


def now_ns(guest):
    return int(guest.output("date +%s%N"))


def losses(snapshot, cause, since_ns=0):
    return [loss for loss in snapshot.info()["losses"]
            if cause in loss["cause"] and loss["end_ns"] >= since_ns]
