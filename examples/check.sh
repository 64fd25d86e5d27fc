#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# Run each example, from the build folder, and check what it prints.
set -eu
export LC_ALL=C

bin=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect STATUS OUTPUT EXAMPLE [ARG...]: the order of the lines is free.
expect() {
    wanted_status=$1 wanted=$2 example=$3
    shift 3
    status=0
    timeout 60 "$bin/$example" "$@" >got 2>&1 || status=$?
    sort -o got got
    echo "$wanted" | sort | diff -u - got
    if [ "$status" -ne "$wanted_status" ]; then
        echo "$example ended with $status, not $wanted_status" >&2
        exit 1
    fi
}

seq 100000 >long
seq 3 >short
: >empty

expect 0 "100000 long
3 short
0 empty" lines long short empty
expect 1 "3 short
absent: No such file or directory" lines absent short
# shellcheck disable=SC2046 # more files than the queue holds
expect 0 "$(yes '3 short' | head -n 3000)" lines $(yes short | head -n 3000)

expect 0 "short is there" await short 30000
expect 1 "absent did not appear" await absent 50
expect 1 "usage: await FILE MILLISECONDS" await short soon

expect 0 "588895 long
6 short
0 absent
588901 in all" pipeline long absent short
expect 1 "measuring: Not a directory" pipeline short/file

expect 0 "50 completed, 1 lost, 0 running, limit kept" share
