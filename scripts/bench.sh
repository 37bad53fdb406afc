#!/bin/bash
# ./run bench [PART]...: Measure profd beside perf. About ten minutes, on an idle machine.
source scripts/common.sh

install_packages build bench
build_in build
as_root "$PYTHON" -B tests/bench/bench.py "$@"
