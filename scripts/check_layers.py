"""Checks that each folder includes only the layers below it. ./run lint calls this."""

import re
import subprocess
import sys

BASE = ["arch/", "core/"]
DAEMON = [*BASE, "daemon/base/"]
CONFIG = [*DAEMON, "daemon/config/"]
RESOLVER = [*DAEMON, "daemon/resolver/protocol.h", "daemon/resolver/arena.h"]
TRACKING = [*DAEMON, "daemon/recorder/tracking/"]
HARVEST = [*TRACKING, "daemon/config/config.h", "daemon/resolver/arena.h",
           "daemon/recorder/source.h", "daemon/recorder/harvest/"]
PIPELINE = [*HARVEST, "daemon/resolver/client/", "daemon/recorder/capture.h",
            "daemon/recorder/pipeline/"]
RECORDER = [*PIPELINE, "daemon/recorder/"]
VIEW = [*BASE, "client/view/support.h", "client/view/progress.h"]
QUERY = [*VIEW, "client/view/query/"]
COMMANDS = [*QUERY, "client/view/symbols/", "client/view/analysis/", "client/view/cli/",
            "client/view/commands/"]

# What a file may include, beside its own folder's files. The longest prefix of its path counts.
LAYERS: dict[str, list[str]] = {
    "arch/": [],
    "core/": BASE,
    "core/base/": [],
    "daemon/": [*BASE, "daemon/"],
    "daemon/base/": BASE,
    "daemon/config/": DAEMON,
    "daemon/resolver/": RESOLVER,
    "daemon/resolver/child/": RESOLVER,
    "daemon/resolver/client/": RESOLVER,
    "daemon/recorder/": RECORDER,
    "daemon/recorder/tracking/": TRACKING,
    "daemon/recorder/harvest/": HARVEST,
    "daemon/recorder/pipeline/": PIPELINE,
    "daemon/sources/": [*RECORDER, "daemon/sources/"],
    "daemon/sources/*/": [*RECORDER, "daemon/sources/bpf/", "daemon/sources/*.bpf.h"],
    "daemon/sources/bpf/": BASE,
    "daemon/snapshots/": [*CONFIG, "daemon/recorder/recorder.h"],
    "daemon/rules/": [*CONFIG, "daemon/snapshots/trigger.h", "daemon/sources/waits/long_wait.h"],
    "client/ctl/": BASE,
    "client/view/": [*BASE, "client/view/"],
    "client/view/query/": VIEW,
    "client/view/symbols/": QUERY,
    "client/view/analysis/": QUERY,
    "client/view/cli/": QUERY,
    "client/view/commands/": COMMANDS,
    "client/view/browse/": COMMANDS,
    "client/view/export/": COMMANDS,
    "client/view/html/": COMMANDS,
}


def prefix_of(pattern: str, path: str) -> str:
    """The start of the path that the pattern matches, or nothing. A star is any one name."""
    match = re.match(re.escape(pattern).replace(r"\*", "[^/]+"), path)
    return match[0] if match else ""


def may_include(path: str, included: str) -> bool:
    layer = max(LAYERS, key=lambda layer: (len(prefix_of(layer, path)), "*" not in layer))
    own_folder = prefix_of(layer, path)
    has_layers_inside = any(other != layer and other.startswith(own_folder) for other in LAYERS)
    if included.startswith(own_folder) and not has_layers_inside:
        return True
    return any(prefix_of(allowed, included) for allowed in LAYERS[layer])


def main() -> int:
    listing = subprocess.run(["git", "ls-files", "--cached", "--others", "--exclude-standard"],
                             capture_output=True, text=True, check=True).stdout
    status = 0
    for path in re.findall(r"^(?:arch|client|core|daemon)/.*\.[ch]$", listing, re.MULTILINE):
        with open(path, encoding="utf-8") as source:
            for included in re.findall(r'^#include "(.*)"', source.read(), re.MULTILINE):
                if not may_include(path, included):
                    print(f"{path}: may not include {included}", file=sys.stderr)
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
