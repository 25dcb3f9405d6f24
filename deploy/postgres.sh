#!/usr/bin/env bash
# Starts or stops a PostgreSQL with pgvector on loopback, for development and tests. `start` prints its address.
#   PGPASSWORD=... deploy/postgres.sh start|stop
# PGDATA and PGPORT say where. The first start installs it from conda-forge into POSTGRES_PREFIX, with micromamba.
set -euo pipefail

prefix=${POSTGRES_PREFIX:-/var/tmp/matcher-postgres-$(id -u)}
data=${PGDATA:-$prefix/data}
port=${PGPORT:-55432}

# The server refuses to run as root.
run() {
    if [ "$(id -u)" = 0 ]; then (cd / && setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"); else "$@"; fi
}

case ${1:-} in
start)
    if [ ! -x "$prefix/bin/pg_ctl" ]; then
        command -v micromamba >/dev/null || { echo "install micromamba first: it fetches PostgreSQL" >&2; exit 2; }
        micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge postgresql 'pgvector>=0.8' >&2
    fi
    [ -O "$prefix" ] || { echo "$prefix is another user's; set POSTGRES_PREFIX" >&2; exit 2; }
    if [ ! -f "$data/cluster/PG_VERSION" ]; then
        mkdir -p "$data"
        (umask 077 && printf '%s\n' "${PGPASSWORD:?set PGPASSWORD to the password that the database should have}" >"$data/password")
        [ "$(id -u)" != 0 ] || chown -R nobody "$data"
        run "$prefix/bin/initdb" -D "$data/cluster" -U matcher -E UTF8 --locale C -A scram-sha-256 --pwfile "$data/password" >&2
        rm "$data/password"
    fi
    run "$prefix/bin/pg_ctl" -D "$data/cluster" -l "$data/log" -w \
        -o "-p $port -c listen_addresses=127.0.0.1 -c unix_socket_directories=''" start >&2
    echo "postgresql://matcher@127.0.0.1:$port/postgres"
    ;;
stop)
    run "$prefix/bin/pg_ctl" -D "$data/cluster" -m fast -w stop >&2
    ;;
*)
    echo "usage: $0 start|stop" >&2
    exit 2
    ;;
esac
