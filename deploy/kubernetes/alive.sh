#!/bin/sh
# Exits with 0 while an agent's Job waits or runs, with 1 once it has ended, and with 2 if the cluster does not say.
state=$(kubectl get job "${POLYSECT_NAME:?}" --namespace polysect-agents --ignore-not-found \
    --output 'jsonpath={.kind} {.status.conditions[?(@.status=="True")].type}') || exit 2
case $state in
'' | *Complete* | *Failed*) exit 1 ;;
esac
