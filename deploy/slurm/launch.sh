#!/bin/sh
# Submits one agent as a job. Arguments go to sbatch, and outrank those below. The nodes need polysect on this PATH.
# JOB_LOG, such as /shared/logs/%x.log, keeps the agent's log.
set -eu
token=$(cat "$POLYSECT_TOKEN_FILE")

# The job gets no other variables, since the coordinator's may hold keys. The token travels in the script, which Slurm
# shows only to the job's owner and to its operators.
exec env -i PATH="$PATH" HOME="${HOME:-/}" USER="$(id -un)" LANG="${LANG:-C.UTF-8}" \
    ${TMPDIR:+"TMPDIR=$TMPDIR"} ${SLURM_CONF:+"SLURM_CONF=$SLURM_CONF"} \
    ${SLURM_CONF_SERVER:+"SLURM_CONF_SERVER=$SLURM_CONF_SERVER"} ${SLURM_CLUSTERS:+"SLURM_CLUSTERS=$SLURM_CLUSTERS"} \
    POLYSECT_NAME="$POLYSECT_NAME" POLYSECT_COORDINATOR="$POLYSECT_COORDINATOR" POLYSECT_SLOTS="$POLYSECT_SLOTS" \
    POLYSECT_IDLE_EXIT="$POLYSECT_IDLE_EXIT" POLYSECT_PREEMPTIBLE="$POLYSECT_PREEMPTIBLE" \
    ${POLYSECT_LABEL:+"POLYSECT_LABEL=$POLYSECT_LABEL"} \
    sbatch --parsable --job-name="$POLYSECT_NAME" --nodes=1 --ntasks=1 --no-requeue \
    --export=ALL --propagate=NONE --chdir=/ --output="${JOB_LOG:-/dev/null}" "$@" <<END
#!/bin/sh
token='$token'
$(cat "$(dirname "$0")/job.sh")
END
