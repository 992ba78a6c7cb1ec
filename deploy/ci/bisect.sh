#!/bin/sh
# Bisects from the last green commit to HEAD, and leaves a Markdown report in $REPORT (bisect.md).
#
#   bisect.sh LAST_GREEN [FLAGS OF `polysect run`]
#
# LAST_GREEN may be empty. Name a fleet or a state folder in POLYSECT_ variables or polysect.toml, since the report
# needs them too. Exits with 0 if the report names the culprits or the few commits that hide one, and otherwise as
# polysect did: 4 means that the report holds a question for a person.
set -eu
green=${1?usage: bisect.sh LAST_GREEN [FLAGS]} report=${REPORT:-bisect.md}
shift
echo "### The bisect did not finish; see the job's log" >"$report"

if [ "$(git rev-parse --is-shallow-repository)" = true ]; then
    git fetch --quiet --unshallow --tags origin
fi
# After a forced push no branch leads to it, but the server may still have it.
if [ -n "$green" ] && ! git cat-file -e "$green^{commit}" 2>/dev/null; then
    git fetch --quiet origin "$green" || green=
fi

if [ -z "$green" ]; then
    echo "No green commit is known, so stepping back until one passes." >&2
    green=auto
elif git merge-base --is-ancestor HEAD "$green"; then
    echo "This commit, or a later one, was green: the test may be flaky, or its surroundings have changed." >&2
    green=auto
fi

status=0
result=$(polysect run --json --good "$green" --bad HEAD "$@" </dev/null) || status=$?
case $status in
0 | 3 | 4) ;;
*) exit "$status" ;;
esac

# On a fleet, the repository's latest bisect may be somebody else's.
id=$(printf '%s\n' "$result" | sed -n 's/^  "id": "\(.*\)",$/\1/p')
polysect report --id "$id" >"$report"
[ "$status" != 4 ] || exit 4
