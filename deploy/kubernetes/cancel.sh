#!/bin/sh
# Deletes an agent's Job. The cluster then deletes its pod and its Secret.
exec kubectl delete job "${POLYSECT_NAME:?}" --namespace polysect-agents --ignore-not-found --wait=false
