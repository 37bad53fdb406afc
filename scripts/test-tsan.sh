#!/bin/bash
# ./run test-tsan [OPTION]...: Run the end-to-end tests under ThreadSanitizer.
source scripts/common.sh

install_packages build test
build_in build-tsan -Db_sanitize=thread -Doptimization=1
as_root env PROFD_BUILD=build-tsan "$PYTHON" -B -m pytest tests/e2e "$@"
