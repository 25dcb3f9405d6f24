"""A throwaway PostgreSQL with pgvector on loopback, started by the script that users run too."""

import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
from filelock import FileLock

from tests.servers import free_port

SCRIPT = Path(__file__).parents[1] / "deploy" / "postgres.sh"
PASSWORD = "s3cret-for-tests"


class Postgres:
    def __enter__(self):
        self.folder = tempfile.TemporaryDirectory()
        self.settings = {"PGDATA": self.folder.name, "PGPORT": str(free_port()), "PGPASSWORD": PASSWORD}
        # The first start installs the server, which two test processes must not do at once.
        with FileLock(Path(tempfile.gettempdir(), f"matcher-postgres-{os.getuid()}.lock")):
            self.url = self.control("start").split()[-1].replace("matcher@", f"matcher:{PASSWORD}@")
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")  # or stopping takes half a minute
            connection.execute("SELECT pg_reload_conf()")
        return self

    def __exit__(self, *error):
        self.control("stop")
        self.folder.cleanup()

    def control(self, action):
        return subprocess.check_output([SCRIPT, action], env=os.environ | self.settings, text=True)

    def new_database(self):
        name = f"pool_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url.rpartition('/')[0]}/{name}"

    @contextmanager
    def database(self):
        """A new database that is dropped at once, which is far quicker than when its files have reached the disk."""
        url = self.new_database()
        yield url
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
