#!/bin/bash
# ./run lint [FILE]...: Check layers, format, lint and warnings, of these files or of everything.
source scripts/common.sh

install_packages build lint
build_in build-lint -Dwerror=true

paths=("$@")
# each PATTERN COMMAND...: runs the command on the project's files whose names match.
each() {
    git ls-files --cached --others --exclude-standard -- "${paths[@]}" |
        { grep -E "$1" || true; } | xargs -r -d '\n' "${@:2}"
}

"$PYTHON" -B scripts/check_layers.py
each '\.(c|h|cpp)$' clang-format --dry-run --Werror
each '(\.(sh|bash)|^run|^\.ci/run|^debian/.*(inst|rm))$' shellcheck -x
each '\.py$' "$PYTHON" -m flake8
each '^(scripts|tests/bench|conf)/.*\.py$' "$PYTHON" -m mypy --strict
each '\.c$' -n 4 -P "$(nproc)" clang-tidy --quiet -p build-lint \
    --extra-arg=-Wno-unknown-warning-option 2>&1 | sed '/ warnings\? generated\.$/d'
echo "Lint is clean."
