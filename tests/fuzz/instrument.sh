#!/bin/sh
# Wraps rustc, and adds the counters that guide libFuzzer. Stable Rust will do, since safe code needs no sanitizer.
set -eu

# A build script is not linked with libFuzzer, so its counters would have nothing to call.
case "${CARGO_CRATE_NAME:-}" in
"" | build_script_*) exec "$@" ;;
esac

# The last flag keeps branches apart. Folded into one, they would hide the steps towards a match.
exec "$@" -Copt-level=2 -Cdebug-assertions -Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares \
    -Cllvm-args=-simplifycfg-branch-fold-threshold=0
