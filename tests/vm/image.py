"""Builds Debian root file systems for the guests, and keeps them in build-vm/."""

import hashlib
import re
import shutil
from pathlib import Path

from harness import ROOT, run

CACHE = ROOT / "build-vm"
HERE = Path(__file__).parent
BASE_PACKAGES = ["systemd", "systemd-sysv", "dbus", "kmod", "mount", "e2fsprogs", "bindfs",
                 "redis-server"]
DISK_SIZE = "2G"


def apt_sources():
    apt = Path("/etc/apt")
    return [path for pattern in ("sources.list", "sources.list.d/*.list",
                                 "sources.list.d/*.sources") for path in apt.glob(pattern)]


def bootstrap(root, architecture, variant, packages):
    run("unshare", "--mount", "mmdebstrap", "--mode=root", f"--variant={variant}",
        f"--architectures={architecture}", "--include=" + ",".join(packages),
        '--aptopt=Acquire::Check-Valid-Until "false"', "--dpkgopt=force-unsafe-io",
        "--dpkgopt=path-exclude=/usr/share/locale/*", "--extract-hook=" + kernel_hook(architecture),
        "bookworm", root, *apt_sources(), timeout=1200)


def kernel_hook(architecture):
    """Fetches Debian's kernel without what it depends on, since it needs no initramfs."""
    return (f'cd "$1/.." && export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG" && apt-get download '
            f'$(apt-cache depends linux-image-cloud-{architecture} | sed -n "s/.*Depends: //p")')


def add_kernel(folder, root):
    package = next(folder.glob("linux-image-*.deb"))
    run("dpkg-deb", "--extract", package, folder / "kernel")
    next(folder.glob("kernel/boot/vmlinuz-*")).rename(folder / "vmlinuz")
    modules = next(folder.glob("kernel/**/lib/modules/*"))
    (root / "lib/modules").mkdir(parents=True, exist_ok=True)
    modules.rename(root / "lib/modules" / modules.name)
    run("depmod", "--basedir", root, modules.name)
    shutil.rmtree(folder / "kernel")
    package.unlink()


def cached(name, ingredients, build):
    """The folder that build(folder) fills. It is built again when the ingredients change."""
    digest = hashlib.sha256(repr(ingredients).encode() + Path(__file__).read_bytes()).hexdigest()
    folder = CACHE / name
    stamp = folder / "stamp"
    if not stamp.exists() or stamp.read_text() != digest:
        run("rm", "-rf", "--one-file-system", folder)
        folder.mkdir(parents=True)
        build(folder)
        stamp.write_text(digest)
    return folder


def make_disk(folder, root):
    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/machine-id").write_text("0123456789abcdef" * 2 + "\n")
    units = root / "etc/systemd/system"
    (units / "multi-user.target.wants").mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "agent.service", units)
    (units / "multi-user.target.wants/agent.service").symlink_to("../agent.service")
    # Without udev, a login prompt would wait for its device in vain. Tests start their own Redis.
    for unit in "getty.target", "systemd-logind.service", "timers.target", "redis-server.service":
        (units / unit).symlink_to("/dev/null")
    run("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "disk", DISK_SIZE)


def dependencies_of(package):
    field = run("dpkg-deb", "--field", package, "Depends").stdout
    return sorted({re.match(r"\s*([^\s(]+)", entry)[1] for entry in field.split(",")})


def debian(package):
    """A clean Debian that has what the package depends on, but not the package."""
    packages = BASE_PACKAGES + dependencies_of(package)

    def build(folder):
        root = folder / "root"
        bootstrap(root, "amd64", "essential", packages)
        add_kernel(folder, root)
        make_disk(folder, root)
        run("rm", "-rf", "--one-file-system", root)

    return cached("amd64", (packages, (HERE / "agent.service").read_text()), build)
