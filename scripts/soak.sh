#!/bin/bash
# ./run soak [MINUTES]: Check for 30 minutes, or MINUTES, that memory and descriptors stay flat.
source scripts/common.sh

install_packages build test
build_in build
as_root env PROFD_SOAK_MINUTES="${1:-30}" "$PYTHON" -B -m pytest -s tests/faults/test_soak.py
