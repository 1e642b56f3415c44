# Prints the types and the rows of every folder under `out`.
set -eu
export LC_ALL=C

query() {
    flumen sql --quiet ${FLUMEN_TEST_CLUSTER:+--cluster "$FLUMEN_TEST_CLUSTER"} "$@"
}

for folder in out/*/; do
    rows=$(query "SELECT * FROM '$folder'")
    types=$(printf '%s\n' "$rows" | sed -E '1!d; s/[^,]+/arrow_typeof(first_value("&")) AS "&"/g')
    printf '== %s\n' "$folder"
    query "SELECT $types FROM '$folder'" --format jsonl
    printf '%s\n' "$rows"
done
