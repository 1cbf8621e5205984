"""Debian's PostgreSQL, in a folder of its own and on a Unix socket only."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

PASSWORD = "s3cret-Pa55"


class Postgres:
    def __init__(self, *settings):
        if not (programs := sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))):
            pytest.skip("PostgreSQL is not installed; .ci/run lists the packages")
        self._programs, self._settings = programs[-1].parent, settings
        self.folder = Path(tempfile.mkdtemp(prefix="callscope-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self.folder, self._user)
        self._run(
            "initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--no-locale"
        )
        (self.folder / "data/pg_hba.conf").write_text(
            "local all postgres trust\nlocal all all scram-sha-256\n"
        )
        self.start()
        self.sql(f"CREATE ROLE callscope LOGIN PASSWORD '{PASSWORD}'")

    def start(self):
        settings = ("listen_addresses=", f"unix_socket_directories={self.folder}", *self._settings)
        self._run("pg_ctl", "start", "-l", "log", "-o", " ".join(f"-c {setting}" for setting in settings))

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "-m", mode)

    def close(self):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def new_database(self):
        """The URL of an empty one, for its owner, who is no superuser."""
        self.sql(f"CREATE DATABASE {(name := f'calls_{uuid.uuid4().hex}')} OWNER callscope")
        return f"postgresql://callscope:{PASSWORD}@/{name}?host={self.folder}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or f"host={self.folder} user=postgres", autocommit=True) as db:
            cursor = db.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.folder, user=self._user, check=True, stdout=subprocess.DEVNULL)
