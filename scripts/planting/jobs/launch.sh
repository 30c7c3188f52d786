#!/bin/sh
# Usage: launch.sh WORLD_SIZE COMMAND...
# The rank ABSENT is never started, and the rank LATE starts 8 s after the others.
export WORLD_SIZE="$1" MASTER_ADDR=127.0.0.1 MASTER_PORT=29500
shift
pids=""
for rank in $(seq 0 $((WORLD_SIZE - 1))); do
    [ "$rank" = "${ABSENT:-}" ] && continue
    (
        [ "$rank" = "${LATE:-}" ] && sleep 8
        RANK=$rank LOCAL_RANK=$rank exec "$@"
    ) &
    pids="$pids $!"
done
status=0
for pid in $pids; do
    wait "$pid" || status=$?
done
exit $status
