"""A PostgreSQL server of our own, on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.support.peers import installed
from tests.support.programs import unused_port

PASSWORD = "test-only-4f1c"


@dataclass
class Postgres:
    folder: Path
    port: int
    is_durable: bool

    def url(self, name="postgres", port=None):
        return f"postgresql://buzz:{PASSWORD}@127.0.0.1:{port or self.port}/{name}"

    def sql(self, statement, url=None):
        with psycopg.connect(url or self.url(), autocommit=True) as database:
            cursor = database.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self, options=""):
        name = f"t{uuid.uuid4().hex}"
        self.sql(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def start(self):
        flags = f"-h 127.0.0.1 -p {self.port} -k '' {'' if self.is_durable else '-F'}"
        self.run("pg_ctl", "start", "--wait", "-o", flags, "-l", self.folder / "log")

    def stop(self):
        """As in a crash."""
        self.run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def run(self, program, *arguments):
        subprocess.run(
            [self.folder / "programs" / "bin" / program, "-D", self.folder / "data", *arguments],
            env={"PATH": os.defpath},
            cwd=self.folder,
            check=True,
            stdout=subprocess.DEVNULL,
            **_account(),
        )


@contextmanager
def running_postgres(*, is_durable=False):
    with tempfile.TemporaryDirectory() as scratch:
        server = Postgres(Path(scratch), unused_port(), is_durable)
        if account := _account():
            os.chown(scratch, account["user"], account["group"])
            # That account may not be able to reach the checkout.
            shutil.copytree(installed("postgres"), server.folder / "programs", symlinks=True)
        else:
            (server.folder / "programs").symlink_to(installed("postgres"))
        (server.folder / "password").write_text(PASSWORD)
        flags = ("--username=buzz", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        server.run("initdb", *flags, "--encoding=UTF8", "--locale=C")
        server.start()
        try:
            yield server
        finally:
            server.stop()


def _account():
    """PostgreSQL refuses to run as root."""
    nobody = pwd.getpwnam("nobody")
    return (
        {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if not os.geteuid()
        else {}
    )
