# What the scripts share. Each runs in an empty folder, with the `flumen` that is on PATH.
set -eu

# put FILE LINE...
put() {
    mkdir -p "$(dirname "$1")"
    file=$1
    shift
    printf '%s\n' "$@" >"$file"
}

# The names of parts depend on how the work is cut, so the parallelism is fixed.
run() {
    flumen run --quiet --parallelism 1 ${FLUMEN_TEST_CLUSTER:+--cluster "$FLUMEN_TEST_CLUSTER"} "$@"
}
