#!/bin/sh
# Ends an agent's job. That none matches is no error to scancel.
exec scancel --user="$(id -un)" --name="${POLYSECT_NAME:?}"
