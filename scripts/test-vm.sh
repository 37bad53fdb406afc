#!/bin/bash
# ./run test-vm [-m short]: Test the package in qemu guests. Takes pytest's options.
source scripts/common.sh

install_packages build vm
if [[ $* != "-m short" ]]; then
    install_packages vm-aarch64
fi
build_in build
./run deb >/dev/null
as_root "$PYTHON" -B -m pytest tests/vm "$@"
