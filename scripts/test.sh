#!/bin/bash
# ./run test [PYTEST OPTION]...: Run the tests, plain and under ASan and UBSan.
source scripts/common.sh

install_packages build test
# Node.js from its makers brings npm along, and conflicts with Debian's.
command -v npm >/dev/null || install_packages npm
build_in build
build_in build-asan -Db_sanitize=address,undefined -Doptimization=1

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1
for directory in build build-asan; do
    echo "== Tests of $directory"
    meson test -C "$directory" --no-rebuild --print-errorlogs
    as_root env PROFD_BUILD="$directory" "$PYTHON" -B -m pytest tests/e2e "$@"
done
