"""Boots a guest without a network, and runs commands in it through agent.c."""

import json
import shlex
import socket
import subprocess
import time

import harness
from harness import Snapshot, run
from image import HERE

MACHINES = {
    # Under qemu 7.2, Linux 6.12's allocator finds its flags register damaged after cmpxchg16b.
    "x86_64": (["-M", "q35", "-cpu", "max,cx16=off"], "ttyS0"),
    # The architected algorithm for pointer authentication is very slow to emulate.
    "aarch64": (["-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off"], "ttyAMA0"),
}
BOOT_SECONDS = 300


class Guest:
    """Debian with systemd, on a copy of the image's disk."""

    cpus = 2

    def __init__(self, image, folder, architecture="x86_64", compiler=("gcc",), memory="768M"):
        self.image, self.folder, self.architecture = image, folder, architecture
        self.compiler, self.memory = compiler, memory
        self.disk, self.console = folder / "disk", folder / "console"
        self.process = None
        self.programs = set()
        self.fetched = 0
        run(*compiler, "-O2", "-D_GNU_SOURCE", "-o", folder / "agent", HERE / "agent.c")
        self._make_disk()

    def _make_disk(self):
        run("cp", "--sparse=always", self.image / "disk", self.disk)
        run("debugfs", "-w", "-R", "write agent /agent", self.disk, cwd=self.folder)

    def _disk_options(self):
        return ["-device", "nvme,drive=root,serial=root"]

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.cut_power()
        self.disk.unlink()

    def boot(self, *kernel_options):
        machine, console = MACHINES[self.architecture]
        self.socket, theirs = socket.socketpair()
        options = ["root=/dev/nvme0n1", "rw", "rootwait", f"console={console}", "panic=-1", "quiet",
                   "cryptomgr.notests", "systemd.getty_auto=no", *kernel_options]
        with theirs:
            self.process = subprocess.Popen([
                "setpriv", "--pdeathsig", "KILL", f"qemu-system-{self.architecture}", *machine,
                "-accel", "tcg", "-smp", str(self.cpus), "-m", self.memory, "-nodefaults",
                "-nic", "none", "-display", "none", "-no-reboot", "-serial", f"file:{self.console}",
                "-kernel", self.image / "vmlinuz", "-append", " ".join(options),
                "-drive", f"file={self.disk},format=raw,if=none,id=root,cache=unsafe",
                *self._disk_options(), "-device", "virtio-serial-pci",
                "-chardev", f"socket,id=agent,fd={theirs.fileno()}",
                "-device", "virtserialport,chardev=agent",
            ], stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self.channel = self.socket.makefile("rwb")
        assert self._read_line(BOOT_SECONDS) == b"ready\n"

    def cut_power(self):
        """What the guest has not written to its disk is lost."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.channel.close()
            self.socket.close()
            self.process = None

    def _read_line(self, seconds):
        self.socket.settimeout(seconds)
        try:
            line = self.channel.readline()
        except OSError:
            line = b""
        assert line, "the guest is silent:\n" + self.console.read_text(errors="replace")[-4000:]
        return line

    def run(self, script, status=0, timeout=120, input=b"", text=True):
        """Runs `sh -e` as root, and requires its exit status unless that is None."""
        code = script.encode()
        self.channel.write(b"%d %d %d\n" % (timeout, len(code), len(input)) + code + input)
        self.channel.flush()
        returned, output_bytes, error_bytes = map(int, self._read_line(timeout + 60).split())
        output, errors = self.channel.read(output_bytes), self.channel.read(error_bytes)
        if text:
            output = output.decode(errors="replace")
        done = subprocess.CompletedProcess(script, returned, output,
                                           errors.decode(errors="replace"))
        assert status in (None, returned), done
        return done

    def output(self, script, **options):
        return self.run(script, **options).stdout.strip()

    def succeeds(self, script):
        return self.run(script, status=None).returncode == 0

    def wait_until(self, script, seconds=90):
        def is_true():
            time.sleep(0.2)
            return self.succeeds(script)
        harness.wait_until(is_true, seconds)

    def write(self, path, content, mode="644"):
        content = content.encode() if isinstance(content, str) else content
        path = shlex.quote(path)
        self.run(f"install -D -m {mode} /dev/stdin {path}", input=content)

    def fetch(self, path):
        """Copies a snapshot to the host, where profview reads it."""
        self.fetched += 1
        copy = self.folder / f"{self.fetched}.profsnap"
        copy.write_bytes(self.run(f"cat {shlex.quote(path)}", text=False).stdout)
        return Snapshot(copy)

    def add_program(self, source, *flags, name=None):
        """Compiles a C file on the host, without frame pointers, into the guest's PATH."""
        name = name or source.stem
        if name not in self.programs:
            run(*self.compiler, "-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls",
                "-pthread", "-D_GNU_SOURCE", "-o", self.folder / name, source, *flags)
            self.write(f"/usr/local/bin/{name}", (self.folder / name).read_bytes(), "755")
            self.programs.add(name)

    def start(self, name, command, *properties):
        """Runs a command in the background as test-NAME.service, until the test ends."""
        options = " ".join(f"-p {shlex.quote(entry)}" for entry in properties)
        self.run(f"systemd-run --quiet --collect --unit=test-{name} -p KillSignal=KILL "
                 f"{options} {command}")

    def status(self):
        return json.loads(self.output("profctl status --json"))

    def snapshot(self, arguments=""):
        return self.fetch(self.output(f"profctl snapshot {arguments}"))

    def property(self, name, unit="profd.service"):
        return self.output(f"systemctl show --value -p {name} {unit}")

    def journal(self, unit="profd.service"):
        """The unit's entries of this boot, each a dictionary of fields."""
        return harness.json_lines(self.output(f"journalctl -b -o json -u {unit}"))
