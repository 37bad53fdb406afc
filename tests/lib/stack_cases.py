"""Workloads whose true stacks are known. Each builds and runs in a folder of its own."""

import os
import shutil
import subprocess
from pathlib import Path

from harness import WORKLOADS, compile_workload, run

CHAIN = "main;outer;inner;leaf"
ROOTED = r"_start;[^;]+;[^;]+;"
# musl gives no size to _start and __clone, so they have no name. Before them is the thread's.
MUSL_ROOTED = r"[\w-]+;\[unknown\];[^;]+;"
ANY = r"(?:[^;]+;)"
I386 = ("-m32", "-idirafter", "/usr/include/x86_64-linux-gnu")
FRAME_POINTERS = ("-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer")
NO_TABLES = ("-fno-asynchronous-unwind-tables", "-fno-unwind-tables")

CASES = []
EXPECTED = {}


def case(**chains):
    """Registers a workload, and for each thread name (_ for -) the chain that its stacks end in."""
    def register(function):
        CASES.append(function)
        EXPECTED.update({comm.replace("_", "-"): chain for comm, chain in chains.items()})
        return function
    return register


def chain_program(folder, *flags, name="chain", **options):
    return compile_workload("chain.c", folder / name, *flags, **options)


def library(folder, leaf):
    return chain_program(folder, "-shared", "-fPIC", "-DLIBRARY", f"-DLEAF={leaf}",
                         name=f"lib{leaf}.so")


def life(folder, *flags):
    return compile_workload("life.c", folder / "life", *flags)


def in_namespaces(script, *arguments, **options):
    run("unshare", "--mount", "--pid", "--fork", "--mount-proc", "sh", "-euc", script, "-",
        *arguments, **options)


def linked(comm, expected, *flags, **options):
    case(**{comm: expected})(lambda folder: run(chain_program(folder, *flags, **options), comm))


linked("pie", ROOTED + CHAIN, "-pie", "-fPIE")
linked("no-pie", ROOTED + CHAIN, "-no-pie")
linked("static", ROOTED + CHAIN, "-static")
linked("static-pie", ROOTED + CHAIN, "-static-pie")
linked("musl", MUSL_ROOTED + CHAIN, compiler="musl-gcc")
linked("musl-static", MUSL_ROOTED + CHAIN, "-static", compiler="musl-gcc")
linked("lld", ROOTED + CHAIN, "-fuse-ld=lld")
linked("gold", ROOTED + CHAIN, "-fuse-ld=gold")
linked("mold", ROOTED + CHAIN, "-fuse-ld=mold")
linked("no-build-id", ROOTED + CHAIN, "-Wl,--build-id=none")
linked("debug-frame", ROOTED + CHAIN, "-g", *NO_TABLES)
linked("zipped-frame", ROOTED + CHAIN, "-g", "-gz", *NO_TABLES)
linked("no-tables", ROOTED + CHAIN, *NO_TABLES)
linked("only-fp", ROOTED + CHAIN, *NO_TABLES, *FRAME_POINTERS)
linked("i386", ROOTED + CHAIN, *I386)
# The exported `outer` lies between the nameless functions, and must not lend them its name.
linked("dynsym", r"main;outer;\[unknown\];\[unknown\]", "-rdynamic", "-s")


def frames(comm, kind, expected, *flags, **options):
    case(**{comm: expected})(lambda folder: run(
        compile_workload("frames.c", folder / "frames", *flags, **options), kind, comm))


SIGNAL = rf"main;signalled;interrupted;{ANY}handler;leaf"
frames("signal", "signal", ROOTED + SIGNAL)
frames("signal-musl", "signal", MUSL_ROOTED + SIGNAL, compiler="musl-gcc")
frames("signal-i386", "signal", ROOTED + SIGNAL, *I386)
frames("altstack-fp", "altstack", SIGNAL, *FRAME_POINTERS)
frames("altstack", "altstack", rf"\[truncated\];interrupted;{ANY}handler;leaf")
frames("callback", "callback", rf"{ROOTED}main;sorter;{ANY}+compare;leaf")
frames("callback-musl", "callback", rf"main;sorter;{ANY}+compare;leaf", compiler="musl-gcc")
frames("format-musl", "format", r"main;format_numbers;snprintf(;[^;]+)*", compiler="musl-gcc")
frames("realigned", "realigned", ROOTED + "main;realigned;leaf")
frames("realigned-i386", "realigned", ROOTED + "main;realigned;leaf", *I386)
frames("noreturn", "noreturn", ROOTED + "main;ends_in_call;never_returns;leaf",
       "-falign-functions=1")
frames("noreturn-bare", "noreturn", ROOTED + "main;ends_in_call;never_returns;leaf", *NO_TABLES)
frames("thread-musl", "thread", MUSL_ROOTED + "in_thread;leaf", compiler="musl-gcc")
frames("thread-static", "thread", MUSL_ROOTED + "in_thread;leaf", "-static", compiler="musl-gcc")
frames("scratch", "scratch", ROOTED + "main;call_assembly;by_scratch;count_down")
frames("coroutine", "coroutine", r"coroutine;\[unknown\];coroutine;leaf")
frames("deep", "deep", ROOTED + "main;(recurse;){700}leaf")
frames("huge-fp", "huge", "main;(recurse_to_huge;){4}huge_frame;(recurse;){3}leaf",
       *FRAME_POINTERS)
frames("huge", "huge", r"\[truncated\];huge_frame;(recurse;){3}leaf")
# What lies beyond main and a thread's function is known from the process's earlier samples.
OUTGROWN = "outgrow;huge_frame;(recurse;){3}leaf"
frames("outgrow", "outgrow", f"{ROOTED}main;{OUTGROWN}", *FRAME_POINTERS)
frames("outgrow-thread", "outgrow-thread", rf"(\w*clone3?|\[unknown\]);{ANY}{OUTGROWN}",
       *FRAME_POINTERS)
frames("outgrow-main", "outgrow-main", ROOTED + "main;leaf")
frames("outgrow-no-fp", "outgrow", r"\[truncated\];huge_frame;(recurse;){3}leaf")
frames("vdso", "vdso", ROOTED + r"main;read_clock(;\w*clock_gettime(@plt)?(;[^;]+)*)?")
frames("vdso-i386", "vdso", ROOTED + r"main;read_clock(;[^;]+)*", *I386)
frames("kernel", "kernel", rf"{ROOTED}main;enter_kernel;\w*read;{ANY}+vfs_read_\[k\]")
for linker in ("bfd", "lld", "mold"):
    frames(f"stubs-{linker}", "stubs", ROOTED + "main;call_stubs(;abs|;abs@plt|;abs\\$plt)?",
           "-fno-builtin", f"-fuse-ld={linker}")


@case(short=ROOTED + CHAIN)
def short_processes(folder):
    program = chain_program(folder)
    for _ in range(30):
        run(program, "short", "5")


@case(forked=ROOTED + "main;fork_child;leaf", vforked=ROOTED + "main;vfork_child;leaf",
      first_name="rename_twice;leaf", second_name="rename_twice;leaf",
      orphan="outlive_main;leaf")
def forks_and_threads(folder):
    program = life(folder)
    for kind in ("fork", "vfork", "rename"):
        run(program, kind)
    run(program, "main-exits", "orphan", stdin=subprocess.DEVNULL)


@case(before_exec="exec_from_thread;leaf", after_exec="main;outer;inner;second_leaf")
def exec_at_the_same_address(folder):
    run(life(folder, "-no-pie"), "exec", chain_program(folder, "-no-pie", "-DLEAF=second_leaf"),
        "after-exec")


@case(pid_first="inner;first_leaf", pid_second="inner;second_leaf")
def pid_reuse(folder):
    reuse = compile_workload("same_pid.c", folder / "same_pid")
    run(reuse, chain_program(folder, "-no-pie", "-DLEAF=first_leaf", name="pid-first"),
        chain_program(folder, "-no-pie", "-DLEAF=second_leaf", name="pid-second"))


@case(memfd=ROOTED + CHAIN)
def from_memfd(folder):
    run(life(folder), "memfd", chain_program(folder), "memfd", "200")


@case(first_library="main;run_library;outer;inner;alpha",
      second_library="main;run_library;outer;inner;omega",
      old_contents="main;run_library;outer;inner;alpha",
      new_contents="main;run_library;outer;inner;omega",
      remapped=r"\[truncated\];\[unknown\]")
def libraries_that_change(folder):
    program, alpha, omega = life(folder), library(folder, "alpha"), library(folder, "omega")
    run(program, "reload", alpha, omega)
    run(program, "remap", alpha)
    run(program, "overwrite", shutil.copy(alpha, folder / "libcopy.so"), omega)


@case(replaced_old="inner;old_leaf", replaced_new="inner;new_leaf")
def replaced_while_running(folder):
    same_id = "-Wl,--build-id=0x0123456789abcdef"
    new = chain_program(folder, "-DLEAF=new_leaf", same_id, name="new")
    program = chain_program(folder, "-DLEAF=old_leaf", same_id)
    with subprocess.Popen([program, "replaced-old", "200"]):
        new.rename(program)
        run(program, "replaced-new")


@case(overlay="main;outer;inner;guest_leaf", chrooted="main;outer;inner;guest_leaf")
def container(folder):
    program = chain_program(folder, "-DLEAF=host_leaf")
    guest = chain_program(folder, "-DLEAF=guest_leaf", "-static", name="guest")
    in_namespaces("""
        mkdir layers; mount -t tmpfs tmpfs layers; cd layers
        mkdir lower upper work root; cp "$2" lower/chain
        mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work root
        chroot root /chain chrooted 100
        mount --bind root/chain "$1"; "$1" overlay 100""", program, guest, cwd=folder)


def split_debug_file(program, debug_file):
    debug_file.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug_file)
    run("strip", program)


@case(debuglink=ROOTED + CHAIN, debuglink_crc=ROOTED + CHAIN,
      debuglink_stale=r"(\[unknown\];){3}\[unknown\]")
def debuglink(folder):
    for comm, flags in (("debuglink", NO_TABLES), ("debuglink-crc", ["-Wl,--build-id=none"]),
                        ("debuglink-stale", ["-Wl,--build-id=none"])):
        program, debug = chain_program(folder, "-g", *flags, name=comm), folder / ".debug" / comm
        split_debug_file(program, debug)
        run("objcopy", f"--add-gnu-debuglink={debug}", program)
        if comm == "debuglink-stale":
            chain_program(folder / ".debug", "-DLEAF=other_leaf", *flags, name=comm)
        run(program, comm, "200")


@case(by_build_id=ROOTED + CHAIN)
def debug_file_by_build_id_in_a_container(folder):
    program = chain_program(folder, "-static", "-Wl,--build-id=0xabcdef01")
    split_debug_file(program, folder / "usr/lib/debug/.build-id/ab/cdef01.debug")
    run("chroot", folder, "/chain", "by-build-id", "400")


@case(minidebuginfo=ROOTED + CHAIN)
def minidebuginfo(folder):
    program = chain_program(folder)
    split_debug_file(program, folder / "mini")
    run("xz", folder / "mini")
    run("objcopy", "--add-section", f".gnu_debugdata={folder}/mini.xz", program)
    run(program, "minidebuginfo")


@case(cxx=r"main;shop::checkout;shop::Basket<long, 3>::operator\+=")
def cxx(folder):
    run(compile_workload("languages/names.cpp", folder / "names", compiler="g++"), "cxx")


@case(rust_legacy="names::main;names::shop::checkout;names::shop::Basket::total",
      rust_v0="names::main;names::shop::checkout;<names::shop::Basket>::total")
def rust(folder):
    for comm, flags in (("rust-legacy", []), ("rust-v0", ["-C", "symbol-mangling-version=v0"])):
        run("/usr/bin/rustc", "-O", *flags, "-o", folder / comm, WORKLOADS / "languages/names.rs")
        run(folder / comm)


GO_MAIN = r"runtime\.goexit[^;]*;runtime\.main;main\.main;"
GO = GO_MAIN + r"main\.checkout;main\.\(\*basket\)\.total"
GO_SYSTEM = r"runtime\.systemstack[^;]*;runtime\.Stack\.func1(;[^;]+)*"


def run_go(folder, comm, source, *flags, compiler="go", cgo=False):
    run(compiler, "build", *flags, "-o", folder / comm, WORKLOADS / f"languages/{source}.go",
        timeout=600, env={**os.environ, "GOCACHE": str(folder / "cache"), "CC": "gcc",
                          "CGO_ENABLED": str(int(cgo)), "CGO_CFLAGS": "-O2 " + FRAME_POINTERS[0]})
    run(folder / comm)


# Before Go 1.21, nothing tells which function called systemstack.
@case(go_plain=GO, go_stripped=GO, go_pie=GO, go_clock=GO_MAIN + r"main\.readClock(;[^;]+)*",
      go_system=GO_MAIN + r"main\.trace;\[unknown\];" + GO_SYSTEM)
def go(folder):
    run_go(folder, "go-plain", "names")
    run_go(folder, "go-stripped", "names", "-ldflags=-s -w")
    run_go(folder, "go-pie", "names", "-ldflags=-s -w", "-buildmode=pie")
    run_go(folder, "go-clock", "switches")
    run_go(folder, "go-system", "switches")


def with_private_tmp(*command):
    """The program is started from a descriptor, since its own folder may be under /tmp."""
    with Path(command[0]).open("rb") as program:
        in_namespaces('mount -t tmpfs tmpfs /tmp; cd /tmp; "$@"',
                      f"/proc/self/fd/{program.fileno()}", *command[1:],
                      pass_fds=[program.fileno()])


NAMED, NAMELESS = "generated code", r"\[unknown\]"
JIT_STYLES = {"plain": NAMED, "0x": NAMED, "overlap": NAMED, "late": NAMED, "fifo": NAMELESS,
              "symlink": NAMELESS, "hardlink": NAMELESS, "foreign": NAMELESS, "stale": NAMELESS,
              "huge": NAMELESS}


@case(**{f"jit-{style}": f"{ROOTED}main;{name};leaf" for style, name in JIT_STYLES.items()})
def jit_maps_in_containers(folder):
    program = compile_workload("jit.c", folder / "jit")
    for style in JIT_STYLES:
        with_private_tmp(program, f"jit-{style}", style)


@case(node_shop=r"[^;]*checkout [^;]*;[^;]*total [^;]*")
def node(folder):
    in_namespaces('mount -t tmpfs tmpfs /tmp; cd /tmp; node --perf-basic-prof --no-turbo-inlining '
                  '--interpreted-frames-native-stack -', input=(
                      WORKLOADS / "languages/shop.js").read_text())


@case(jvm_shop=r"JavaCalls::call_helper;([^;]+;)+[^;]*Shop\.total[^;]*")
def jvm(folder):
    in_namespaces('mount -t tmpfs tmpfs /tmp; cat >/tmp/Shop.java; cd /tmp; '
                  'javac -J-XX:TieredStopAtLevel=1 Shop.java; '
                  'java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:-Inline '
                  '-XX:+PreserveFramePointer Shop',
                  input=(WORKLOADS / "languages/Shop.java").read_text())
