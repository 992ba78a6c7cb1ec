#!/bin/sh
# What runs on the node. launch.sh puts the token before it.
set -eu
umask 022

folder=
clean_up() {
    trap '' TERM
    # Builds may leave read-only folders.
    [ -z "$folder" ] || rm -rf "$folder" 2>/dev/null || { chmod -R u+rwX "$folder" && rm -rf "$folder"; }
}
trap clean_up EXIT
# Slurm signals every process of the job. With a trap, the shell waits for the agent to go first.
trap 'exit 143' TERM

folder=$(mktemp -d "${TMPDIR:-/tmp}/polysect.XXXXXXXX")
# A service's home is seldom on the nodes, and builds need one.
[ -w "$HOME" ] || HOME=$folder
cat >"$folder/token" <<END
${token:?}
END
POLYSECT_TOKEN_FILE=$folder/token POLYSECT_STATE_DIR=$folder/state polysect agent
