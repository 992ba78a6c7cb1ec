#!/bin/sh
# Runs CTest with these arguments, and only the tests in $BISECT_TESTS. See docs/suites.md.
set -eu
if [ -s "$BISECT_TESTS" ]; then
    # CTest takes no long list of names, but it takes their numbers. Its report gives each name twice.
    numbers=$(ctest "$@" -N | awk '
        NR == FNR { wanted[$0]; next }
        sub(/^ *Test +#/, "") { number = $0 + 0; sub(/^[0-9]+: /, ""); if (($0 "." $0) in wanted) printf ",%d", number }
    ' "$BISECT_TESTS" -)
    # With no test to run, it would write no report.
    set -- "$@" -I "0,0,0${numbers:-,1}"
fi
exec ctest "$@" --output-junit "$BISECT_OUT/ctest.xml"
