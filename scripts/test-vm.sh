#!/bin/bash
# ./run test-vm [-m short]: Test the package in qemu guests. Takes pytest's options.
source scripts/common.sh

install_packages vm
./run deb >/dev/null
as_root "$PYTHON" -B -m pytest tests/vm "$@"
