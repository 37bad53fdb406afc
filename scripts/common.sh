# shellcheck shell=bash
# Shared by the tasks, which start in the project's root.
set -euo pipefail

# Debian's interpreter is the one that sees Debian's modules.
export PYTHON=/usr/bin/python3
# What runs under sudo keeps this PATH, and a user's lacks the system's tools.
export PATH=$PATH:/usr/sbin:/sbin

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo --preserve-env=CI,PATH "$@"
    fi
}

# install_packages LIST...: installs what is missing of scripts/packages/LIST.txt.
# A line "PACKAGE ARCH" applies to that Debian architecture alone.
install_packages() {
    local list package only missing=() architecture
    if ! architecture=$(dpkg --print-architecture 2>/dev/null); then
        echo "This is not Debian: install the equivalents of scripts/packages/$1.txt yourself." >&2
        return
    fi
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
    for list in "$@"; do
        while read -r package only; do
            if [[ ${only:-$architecture} == "$architecture" ]] &&
                ! grep -qxF "$package" <<<"$installed"; then
                missing+=("$package")
            fi
        done < <(sed '/^#/d; /^$/d' "scripts/packages/$list.txt")
    done
    if ((${#missing[@]} > 0)); then
        echo "Installing ${missing[*]}" >&2
        as_root apt-get update -qq >&2
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
    fi
}

# build_in DIRECTORY [MESON OPTION]...: configures on first use, and compiles.
build_in() {
    local directory=$1 log
    shift
    if [[ ! -e $directory/build.ninja ]] && ! log=$(meson setup "$directory" "$@" 2>&1); then
        echo "$log" >&2
        return 1
    fi
    ninja -C "$directory" --quiet >&2
}
