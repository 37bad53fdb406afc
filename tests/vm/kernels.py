"""Debian's kernels, and a bare guest that runs the built programs on any of them."""

import functools
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import image
from guest import Guest
from harness import PROFCTL, PROFD, run

# A suite, and a pattern for the release. Exact versions come and go, so the newest match is taken.
KERNELS = {
    "5.10": ("bullseye", r"5\.10\.0-\d+-cloud-amd64"),
    "6.1": ("bookworm", r"6\.1\.0-\d+-cloud-amd64"),
    "6.1-rt": ("bookworm", r"6\.1\.0-\d+-rt-amd64"),
    # Its mmap records give an overlay's files another device than /proc does.
    "6.12.43": ("bookworm-backports", r"6\.12\.43\+[\w.]+-cloud-amd64"),
    "6.12-newest": ("bookworm-backports", r"6\.12\.\d+\+[\w.]+-cloud-amd64"),
}
MODULES = ["virtio_pci", "virtio_console", "virtio_blk", "overlay"]
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SETPRIV = "/usr/bin/setpriv"
# BusyBox lacks these, or the options that the tests use.
HOST_PROGRAMS = [SETPRIV, "/usr/bin/nice", "/usr/bin/install"]

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp /run/profd /var/lib/profd
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mount -t tmpfs tmp /tmp
ln -s /proc/self/fd/0 /dev/stdin
for module in /modules/*; do insmod $module; done
until [ -e /dev/vport* ]; do sleep 0.1; done
export PATH=/usr/local/bin:/usr/bin:/bin
/agent /dev/vport*
"""


def mirror():
    """Where this machine's apt gets Debian from."""
    uris = run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian").stdout.split()
    assert uris, "apt knows no Debian mirror: run `apt-get update`"
    return uris[0]


@functools.cache
def apt_options(suite):
    """Make apt see that suite alone, in lists of our own that have just been updated."""
    state = image.CACHE / "apt" / suite
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    (state / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror()} {suite} main\n")
    settings = [f"Dir::Etc::SourceList={state}/sources.list", "Dir::Etc::SourceParts=-",
                f"Dir::State::Lists={state}/lists", f"Dir::Cache={state}",
                "Dir::State::Status=/dev/null", "Acquire::Check-Valid-Until=false",
                "Acquire::Languages=none", "APT::Sandbox::User=root"]
    options = [f"-o{setting}" for setting in settings]
    run("apt-get", *options, "update", "--error-on=any", timeout=600)
    return options


def newest_release(suite, pattern):
    packages = run("apt-cache", *apt_options(suite), "pkgnames", "linux-image-").stdout
    releases = re.findall(rf"(?m)^linux-image-({pattern})$", packages)
    if not releases:
        pytest.fail(f"{suite} no longer has a kernel like {pattern}: choose another in KERNELS")
    return max(releases, key=lambda release: [int(part) for part in re.findall(r"\d+", release)])


def copy_modules(root, release, folder):
    """Their names sort in the order in which they must be loaded."""
    steps = run("modprobe", "--dirname", root, "--set-version", release, "--show-depends", "--all",
                *MODULES).stdout
    paths = dict.fromkeys(re.findall(r"(?m)^insmod (\S+)", steps))
    folder.mkdir()
    for index, path in enumerate(paths):
        copy = Path(shutil.copy(path, folder / f"{index:02}-{Path(path).name}"))
        if copy.suffix == ".xz":
            run("busybox", "unxz", copy)


def fetch(name):
    """A folder with that kernel's vmlinuz and the modules that a bare guest needs."""
    suite, pattern = KERNELS[name]
    release = newest_release(suite, pattern)

    def build(folder):
        run("apt-get", *apt_options(suite), "download", f"linux-image-{release}", cwd=folder,
            timeout=600)
        with tempfile.TemporaryDirectory(dir=folder) as root:
            image.add_kernel(folder, Path(root))
            copy_modules(root, release, folder / "modules")

    return image.cached(f"linux-{name}", (release, MODULES), build)


class BareGuest(Guest):
    """BusyBox and the built programs in an initramfs. Its disk, /dev/vda, is empty."""

    # A hook that wakes a task under the run queue's lock is then sure to want that same lock.
    cpus = 1

    def _make_disk(self):
        run("truncate", "--size=2G", self.disk)
        root = self.folder / "root"
        shutil.copytree(self.image / "modules", root / "modules")
        (root / "bin").mkdir()
        for program in PROFD, PROFCTL, shutil.which("busybox"):
            shutil.copy(program, root / "bin")
        shutil.copy(self.folder / "agent", root)
        needs = run("ldd", PROFD, PROFCTL, *HOST_PROGRAMS).stdout
        libraries = set(re.findall(r"(/\S+) \(0x", needs))
        run("cp", "--parents", "--target-directory", root, *HOST_PROGRAMS, *libraries)
        (root / "init").write_text(INIT)
        (root / "init").chmod(0o755)
        run("cpio", "--create", "--format=newc", "--file", self.folder / "initrd", cwd=root,
            input=run("find", ".", cwd=root).stdout)
        shutil.rmtree(root)

    def _disk_options(self):
        return ["-device", "virtio-blk-pci,drive=root", "-initrd", self.folder / "initrd"]

    def start_profd(self):
        self.run("nice -n -20 profd --config /dev/null >/tmp/profd.log 2>&1 &\n"
                 "echo $! >/tmp/profd.pid")
        self.wait_until("profctl status || [ ! -e /proc/$(cat /tmp/profd.pid)/exe ]")
        self.run("cat /tmp/profd.log; profctl status")
