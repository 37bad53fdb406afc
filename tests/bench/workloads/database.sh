#!/bin/bash
# Until it is ended: PostgreSQL under pgbench.
set -eu
PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
chown nobody .
export PGHOST=$PWD PGDATABASE=postgres
# shellcheck disable=SC2016 # For the inner shell.
exec setpriv --reuid nobody --regid nogroup --clear-groups sh -euc '
    initdb --no-sync --auth trust data
    postgres -D data -k "$PGHOST" -c listen_addresses= -c fsync=off &
    until pg_isready; do sleep 0.1; done
    pgbench --initialize --scale 4
    pgbench --client 4 --time 100000' >/dev/null 2>&1
