"""The installed service, as the tests change it and put it back."""

from harness import ROOT

CONFIG_DROP_IN = "/etc/profd/profd.conf.d/test.conf"
UNIT_DROP_IN = "/etc/systemd/system/profd.service.d/test.conf"
PROGRAMS = ROOT / "tests/vm/programs"
SPIN_CHAIN = "_start;.*;main;spin_outer;spin_leaf"


def package():
    packages = list(ROOT.glob("build-deb/profd_*.deb"))
    assert len(packages) == 1, "run `./run deb` first"
    return packages[0]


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
