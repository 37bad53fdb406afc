#!/bin/bash
# ./run test-faults [all]: Fail allocations and writes: a spread of them, or each in turn.
source scripts/common.sh

install_packages build test
build_in build
sweep_all=
if [[ ${1:-} == all ]]; then
    sweep_all=true
    shift
fi
as_root env PROFD_SWEEP_ALL=$sweep_all "$PYTHON" -B -m pytest tests/faults/test_sweep.py "$@"
