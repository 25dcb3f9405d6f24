"""PostgreSQL as it is deployed: behind PgBouncer, with a host's schemas and roles, and with writers that wait."""

import os
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psycopg
import pytest

from matcher import Pool, PoolError
from matcher.runtime.pool.pool import backend_of
from matcher.runtime.threads.deadlines import Deadline
from tests.chats import make_chats
from tests.faqs import nearest
from tests.pools import restore
from tests.postgres import PASSWORD
from tests.servers import free_port, running, wait_for_port

pytestmark = pytest.mark.integration
HOURS = {"id": "hours", "text": "We open at nine.", "questions": ["when do you open"]}


@pytest.fixture
def location(postgres):
    with postgres.database() as url:
        yield url


@pytest.fixture
def role(location):
    """A role without rights. Calling it runs the administrator's statements, and returns the role's address."""
    name = f"role_{uuid.uuid4().hex}"

    def prepare(statements):
        with psycopg.connect(location) as connection:
            connection.execute(statements.format(role=name))
        return location.replace("//matcher:", f"//{name}:")

    prepare(f"CREATE ROLE {{role}} LOGIN PASSWORD '{PASSWORD}'")
    return prepare


@pytest.fixture
def pgbouncer(location, tmp_path):
    """The address of the database through PgBouncer, whose clients all share two connections."""
    port, direct = free_port(), urlsplit(location).port
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={direct} user=matcher password={PASSWORD}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
        "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
    )
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with running([program, "-q", *(["-u", "nobody"] if os.getuid() == 0 else []), tmp_path / "pgbouncer.ini"]):
        wait_for_port(port)
        yield location.replace(f":{direct}/", f":{port}/")


def use_fully(address, matcher):
    with Pool.open(address, matcher) as pool, ThreadPoolExecutor(4) as threads:
        pool.add([HOURS])
        pool.add_chats(make_chats(10), min_count=1)
        pool.feedback("are you open", reply_id="hours", accepted=True)
        assert pool.remove_chats(["chat-0-1"]) == 1
        assert set(threads.map(lambda _: nearest(pool, "when do you open")[0].id, range(12))) == {"hours"}


def test_pgbouncer_works_and_its_other_clients_see_no_setting(pgbouncer, matcher):
    use_fully(pgbouncer, matcher)
    with psycopg.connect(pgbouncer) as first, psycopg.connect(pgbouncer) as second:
        for client in (first, second):
            assert client.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall() == []
            assert client.execute("SELECT name FROM pg_prepared_statements").fetchall() == []


def test_a_hosted_database_needs_only_its_schema(role, matcher):
    address = role(
        'CREATE SCHEMA "Extensions"; CREATE EXTENSION vector SCHEMA "Extensions"; CREATE SCHEMA matcher; '
        'GRANT USAGE ON SCHEMA "Extensions" TO {role}; GRANT USAGE, CREATE ON SCHEMA matcher TO {role}'
    )
    use_fully(address, matcher)


@pytest.mark.parametrize(
    ("statements", "remedy"),
    [
        ("SELECT 1", "administrator run CREATE EXTENSION vector"),
        ("CREATE EXTENSION vector", "administrator run CREATE SCHEMA matcher"),
        ("CREATE EXTENSION vector; CREATE SCHEMA matcher", "grant it USAGE"),
        ("CREATE EXTENSION vector; CREATE SCHEMA matcher; GRANT USAGE ON SCHEMA matcher TO {role}", "USAGE and CREATE"),
    ],
)
def test_a_missing_right_gives_its_own_remedy(role, matcher, statements, remedy):
    with pytest.raises(PoolError, match=remedy):
        Pool.open(role(statements), matcher)


def test_a_wrong_address_gives_its_own_remedy(location, matcher):
    with pytest.raises(PoolError, match="check the database's name"):
        Pool.open(f"{location}_absent", matcher)
    with pytest.raises(PoolError, match="check the role and its password"):
        Pool.open(location.replace(PASSWORD, "wrong"), matcher)


def test_a_program_that_never_closes_its_pool_ends_without_a_word(location, model):
    code = "import sys, matcher; pool = matcher.Pool.open(sys.argv[1], matcher.Matcher.load(sys.argv[2])); len(pool)"
    run = subprocess.run([sys.executable, "-c", code, location, model], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")


def test_many_threads_share_eight_connections(pool, location):
    pool.add([HOURS])
    with ThreadPoolExecutor(32) as threads:
        assert set(threads.map(lambda _: nearest(pool, "when do you open")[0].id, range(200))) == {"hours"}
    with psycopg.connect(location) as connection:
        sql = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        assert 1 < connection.execute(f"{sql} AND backend_type = 'client backend'").fetchone()[0] <= 8


def test_a_role_that_only_reads_replies(role, location, starter):
    restore(1, location)
    Pool.open(location, starter).close()
    address = role("GRANT USAGE ON SCHEMA matcher TO {role}; GRANT SELECT ON ALL TABLES IN SCHEMA matcher TO {role}")
    with Pool.open(address, starter) as pool:
        assert nearest(pool, "I want a refund")[0].id == "refund"


def test_replies_go_on_while_edits_wait_and_a_refused_edit_is_not_stored(pool, location, matcher):
    pool.add([HOURS])
    with Pool.open(location, matcher) as other, ThreadPoolExecutor(20) as threads:
        with backend_of(other).writing("test"):
            patient = [threads.submit(pool.add, [f"patient {n}"]) for n in range(10)]
            hasty = [threads.submit(Deadline(0.2).run, lambda: pool.add(["hasty"])) for _ in range(10)]
            assert all(isinstance(edit.exception(), PoolError) for edit in hasty)
            assert nearest(pool, "when do you open")[0].id == "hours"
            with Pool.open(location, matcher) as third, pytest.raises(PoolError, match="nothing was stored"):
                Deadline(0.05).run(lambda: third.add(["hasty"]))
        stored = [edit.result()[0] for edit in patient]
    assert {entry.id for entry in pool} == {"hours", *stored}
