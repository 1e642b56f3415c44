#!/bin/sh
# Usage: add_release.sh PROGRAM NAME
# Has PROGRAM build each project, and copies them to `releases/NAME`. It needs strace and Python.
set -eu
unset FLUMEN_TEST_CLUSTER

golden=$(cd "$(dirname "$0")" && pwd)
release="$golden/releases/$2"
mkdir "$release"

# Saved work holds absolute paths, so the projects are built at a path that says nothing of anyone.
work=/tmp/flumen-golden
mkdir "$work"
trap 'rm -rf "$work"' EXIT
mkdir "$work/bin"
ln -s "$(realpath "$1")" "$work/bin/flumen"
PATH="$work/bin:$PATH"

for project in formats history interrupted; do
    mkdir "$work/$project"
    cd "$work/$project"
    sh "$golden/scripts/$project.sh"
    sh "$golden/scripts/read_back.sh" >"$release/$project.rows"
    # Git keeps no extended attributes, so they are listed for the tests to put back.
    python3 - >"$release/$project.xattrs" <<'PYTHON'
import os
import pathlib

for file in sorted(pathlib.Path("out").iterdir()):
    for name in os.listxattr(file):
        if name.startswith("user."):
            print(file, name, os.getxattr(file, name).decode())
PYTHON
    # The state keeps itself out of git, but here it is wanted.
    rm -f .flumen/.gitignore
    cp -R . "$release/$project"
done
