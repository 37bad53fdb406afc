"""What recording waits costs the loads that switch most. Run it on an otherwise idle machine."""

import re
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from rig import background, profd, run, show


def pipe_us() -> float:
    output = run("taskset", "-c", "0", "perf", "bench", "sched", "pipe", "-l", "100000")
    return float(re.findall(r"([\d.]+) usecs/op", output)[0])


def redis_us(port: str) -> float:
    output = run("redis-benchmark", "-p", port, "-t", "get", "-n", "30000", "--csv")
    return 1e6 / float(output.splitlines()[1].split(",")[1].strip('"'))


def slowdown(load: Callable[[], float], pairs: int, setting: str = "Waits=yes") -> float:
    """The median over pairs of runs, one with the setting and one with CPU samples alone."""
    with NamedTemporaryFile() as config, profd(config=config.name) as daemon:
        def run_with(line: str) -> float:
            Path(config.name).write_text(f"[Recorder]\nWaits=no\n{line}\n")
            daemon.ctl("reload")
            time.sleep(0.1)
            return load()

        ratios = []
        for pair in range(pairs):
            times = {line: run_with(line) for line in ((setting, ""), ("", setting))[pair % 2]}
            ratios.append(times[setting] / times[""])
    return statistics.median(ratios) - 1


def free_port() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def redis_slowdown(pairs: int) -> float:
    port = free_port()
    with background("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "",
                    "--logfile", "log") as server:
        while server.poll() is None:
            with suppress(subprocess.CalledProcessError):
                run("redis-cli", "-p", port, "ping")
                break
        return slowdown(lambda: redis_us(port), pairs)


def waits_cost(pairs: int = 30) -> dict[str, float]:
    """By what share each load is slower."""
    return {
        "waits, perf bench sched pipe on one CPU": slowdown(pipe_us, pairs),
        "waits, redis-benchmark": redis_slowdown(2 * pairs),
        "SwitchEvents=yes, perf bench sched pipe": slowdown(pipe_us, 3, "SwitchEvents=yes"),
    }


def main() -> None:
    """What waits and switch events cost the loads that switch most."""
    for what, share in waits_cost().items():
        show(what, f"{share:+.1%}")


if __name__ == "__main__":
    main()
