#!/bin/sh
# Exits with 0 while an agent's job is queued or running, with 1 once it is gone, and with 2 if Slurm does not say.
listed=$(squeue --all --noheader --format=%i --user="$(id -un)" --name="${POLYSECT_NAME:?}") || exit 2
# With SLURM_CLUSTERS, squeue may also print each cluster's name.
echo "$listed" | grep -q '^[0-9]'
