"""A throwaway PostgreSQL with pgvector on loopback, started by the script that users run too."""

import os
import subprocess
import tempfile
import uuid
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
