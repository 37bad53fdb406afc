#!/bin/bash
# ./run fuzz [SECONDS [NAME]...]: Fuzz each parser, or those named, for 600 seconds or SECONDS.
source scripts/common.sh

seconds=${1:-600}
targets=("${@:2}")
if ((${#targets[@]} == 0)); then
    mapfile -t targets < <(basename -s .c tests/fuzz/*.c)
fi

install_packages build fuzz
build_in build
if [[ ! -e build-fuzz/build.ninja ]]; then
    CC=clang meson setup build-fuzz -Dfuzzers=true -Db_sanitize=address,undefined -Db_lundef=false \
        -Doptimization=1 -Dc_args='-fsanitize=fuzzer-no-link -fno-sanitize-recover=all' >/dev/null
fi
ninja -C build-fuzz --quiet "${targets[@]/#/tests/fuzz/}"

# The corpus grows from run to run. Binary seeds are made here, so they never go out of date.
corpus=build-fuzz/corpus
mkdir -p "${targets[@]/#/$corpus/}" "$corpus"/{snapshot,chunk,elf}
build/tests/synthesize --samples 40 "$corpus/snapshot/seed"
mapfile -t marks < <(LC_ALL=C grep -abo PROFSNAP "$corpus/snapshot/seed" | cut -d: -f1)
for ((i = 1; i < ${#marks[@]}; i++)); do
    head -c "$((${marks[i + 1]:-1000000} - 8))" "$corpus/snapshot/seed" |
        tail -c "+$((marks[i] - 7))" | zstd -dq >"$corpus/chunk/seed$i"
done
small=(-O1 -shared -fPIC "-Wl,-z,noseparate-code,-z,norelro" -D_GNU_SOURCE tests/vm/programs/spin.c)
cc "${small[@]}" -o "$corpus/elf/symbols"
cc "${small[@]}" -s -fcf-protection -fno-omit-frame-pointer -o "$corpus/elf/stripped"
cc "${small[@]}" -g1 -gz -fno-asynchronous-unwind-tables -o "$corpus/elf/debug-frame"
for seeds in tests/fuzz/seeds/*; do
    cp -r "$seeds" "$corpus"
done

fuzz() {
    local log=build-fuzz/$2.log TIMEFORMAT='%U %S'
    # libelf asks for as much as a header claims, and copes with a refusal.
    if ! { time ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=512 \
        "build-fuzz/tests/fuzz/$2" -max_total_time="$1" -timeout=30 -print_final_stats=1 \
        -seed="${FUZZ_SEED:-0}" -artifact_prefix="build-fuzz/$2-" "build-fuzz/corpus/$2"
    } &>"$log"; then
        tail -n 60 "$log"
        return 1
    fi
    awk -v name="$2" '/number_of_executed_units/ { runs = $2 }
        END { printf "%-10s %10d executions in %.0f s of CPU\n", name, runs, $1 + $2 }' "$log"
}
export -f fuzz
printf '%s\n' "${targets[@]}" | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz "$seconds"
