#!/bin/sh
# Backs up the store $EVENTS, and updates model.kith from it and from the files in $DATA.
# With --at HH:MM, it does that each day at that time in UTC.
set -eu

if [ "${1:-}" = --at ]; then
    while true; do
        due=$(date -u -d "$2" +%s)
        sleep $(((due - $(date +%s) + 86399) % 86400 + 1))
        sh "$0" || echo "The nightly job failed with status $?. The server keeps its model." >&2
    done
fi

mkdir -p backups
kithrec backup "$EVENTS" -o "backups/events-$(date -u +%F-%H%M%S).sqlite"
find backups -name 'events-*.sqlite' -mtime +6 -delete  # No erasure reaches a backup.

set --
if [ -s "$DATA/new-events.csv" ]; then
    set -- "$DATA/new-events.csv"
fi
if [ -e "$DATA/products.csv" ]; then
    set -- "$@" --item-features "$DATA/products.csv"
fi
kithrec update model.kith "$@" --events "$EVENTS" -o model.kith
