#!/bin/sh
# Runs a command with the database's password from a file, so that it is in no address and no list of processes.
set -eu
if [ -n "${PGPASSWORD_FILE:-}" ]; then
    PGPASSWORD=$(cat "$PGPASSWORD_FILE")
    export PGPASSWORD
fi
exec "$@"
