#!/bin/sh
# deqp.sh CASELIST [FLAGS OF `deqp-runner run`]: runs only the cases in $BISECT_TESTS. See docs/suites.md.
set -eu
cases=$1
shift
[ ! -s "$BISECT_TESTS" ] || cases=$BISECT_TESTS
exec deqp-runner run --caselist "$cases" --output "$BISECT_OUT/deqp" "$@"
