# Two folders whose publication in place was killed, so that each holds a journal.
. "$(dirname "$0")/common.sh"

cat >flumen.yaml <<'YAML'
flows:
  before_manifest:
    - read: inbox/
    - write: {path: out/before_manifest/, format: csv, old: keep}
  after_manifest:
    - read: inbox/
    - write: {path: out/after_manifest/, format: csv, old: keep}
YAML

put inbox/1.csv night 1
put inbox/2.csv night 2
run

rm inbox/1.csv
put inbox/2.csv night 20
put inbox/3.csv night 3

# run_until SYSTEM_CALL COUNT FLOW: runs a flow as on a file system that cannot swap two folders,
# and kills it when one of its threads has got to that many such calls.
run_until() {
    strace --follow-forks --output=/dev/null --inject=renameat2:error=EINVAL \
        --inject="$1:signal=KILL:when=$2" flumen run --quiet --parallelism 1 "$3" || true
    test -f "out/$3/_flumen.pending.json"
}

# The first unlink is that of an old part, and the eighth sync follows the moves of the new parts.
run_until unlink 1 after_manifest
run_until fsync 8 before_manifest
