#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# Every library name that the documents use is declared in a public header.
set -eu
cd "$(dirname "$0")/.."

names() {
    grep -ohE '\<(tpool|TPOOL)_[A-Za-z0-9_]+' "$@" | sort -u
}

# Comments are left out, since they can be as stale as a document.
declared=$(cat lib/tpool.h lib/tpool_*.h |
    perl -0777 -pe 's{/\*.*?\*/}{}gs' | names)
# Other pages also name the module's metrics, variables and functions.
used=$(names docs/library.md docs/java.md)
[ -n "$used" ]

status=0
for name in $used; do
    if ! echo "$declared" | grep -qxF "$name" && [ ! -e "lib/$name.h" ]; then
        grep -nw "$name" docs/library.md docs/java.md |
            sed "s/^\([^:]*:[0-9]*\):.*/\1: no header declares $name/" >&2
        status=1
    fi
done
exit $status
