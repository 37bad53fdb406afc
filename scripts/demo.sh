#!/bin/bash
# ./run demo: Record a staged CPU spike and a stall, take a snapshot and print its report.
source scripts/common.sh

if [[ ${1:-} != --recording ]]; then
    install_packages build
    build_in build
    folder=$(mktemp -d /tmp/profd-demo.XXXXXX)
    cc -O2 -pthread -fno-optimize-sibling-calls -o "$folder/shop" tests/workloads/shop.c
    as_root "$0" --recording "$folder"
    snapshot=$(echo "$folder"/*.profsnap)
    PAGER="cat" build/client/profview "$snapshot"
    printf '\nDig further with:\n  build/client/profview browse %s\n' "$snapshot"
    exit
fi

# From here on, as root.
folder=$2
build/daemon/profd --config /dev/null --socket "$folder/control" --snapshot-dir "$folder" &
daemon=$!
trap 'kill "$daemon"; wait' EXIT
profctl() { build/client/profctl --socket "$folder/control" "$@"; }
until profctl status &>/dev/null; do
    kill -0 "$daemon"
    sleep 0.05
done

echo "Running a shop for 10 seconds. It will misbehave, exit, and be deleted." >&2
"$folder/shop"
rm "$folder/shop"
chown --reference="$folder" "$(profctl snapshot --reason 'checkout was slow')"
