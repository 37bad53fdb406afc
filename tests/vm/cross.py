"""Cross-builds profd for aarch64, against a Debian root that is also the guest's."""

import os
import re

import image
from harness import ROOT, run

TRIPLET = "aarch64-linux-gnu"
PROGRAMS = ["systemd", "systemd-sysv", "kmod", "dash", "coreutils", "grep", "tar", "util-linux",
            "mount", "libc-bin", "base-files"]


def arm_debian():
    """Unpacked but never configured, so building it needs no emulator."""
    wanted = (ROOT / "scripts/packages/build.txt").read_text()
    packages = PROGRAMS + re.findall(r"(?m)^\S+-dev$", wanted)

    def build(folder):
        root = folder / "root"
        image.bootstrap(root, "arm64", "extract", packages)
        image.add_kernel(folder, root)
        (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        image.make_disk(folder, root)
        # The linker would follow absolute links out to the host.
        for link in root.glob(f"usr/lib/{TRIPLET}/*.so"):
            if link.is_symlink() and link.readlink().is_absolute():
                target = root / link.readlink().relative_to("/")
                link.unlink()
                link.symlink_to(os.path.relpath(target, link.parent))

    return image.cached("arm64", packages, build)


def build_profd(folder):
    """Returns a tar file of what `meson install` gives."""
    root, build = folder / "root", folder / "build"
    flags = [f"--sysroot={root}", f"-I{root}/usr/include/{TRIPLET}",
             "-mbranch-protection=standard"]
    libraries = [root / "usr/lib" / TRIPLET, root / "lib" / TRIPLET]
    link = flags + [f"{option}{path}" for path in libraries
                    for option in ("-L", "-Wl,-rpath-link,")]
    (folder / "cross.ini").write_text(f"""
[binaries]
c = '{TRIPLET}-gcc'
ar = '{TRIPLET}-ar'
strip = '{TRIPLET}-strip'
pkgconfig = 'pkg-config'
[properties]
sys_root = '{root}'
pkg_config_libdir = '{libraries[0]}/pkgconfig:{root}/usr/share/pkgconfig'
[built-in options]
c_args = {flags}
c_link_args = {link}
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
""")
    if not (build / "build.ninja").exists():
        run("meson", "setup", build, ROOT, "--cross-file", folder / "cross.ini", "-Dtests=false",
            "-Dwerror=true", "--prefix=/usr")
    run("meson", "install", "-C", build, "--strip", "--destdir", folder / "install", timeout=1200)
    run("tar", "--create", "--file", folder / "profd.tar", "-C", folder / "install", ".")
    return folder / "profd.tar"
