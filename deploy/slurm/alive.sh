#!/bin/sh
# Exits with 0 while an agent's job is queued or running, with 1 once it is gone, and with 2 if Slurm does not say.
listed=$(squeue --all --noheader --format=%i --user="$(id -un)" --name="${POLYSECT_NAME:?}") || exit 2
[ -n "$listed" ]
