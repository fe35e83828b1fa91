"""On PostgreSQL, tests/stack/test_postgresql.py runs these again with pg_dump and pg_restore."""

import os
import shutil

import pytest
from django.conf import settings
from django.core.management import call_command
from django.db import connection

from tests import programs
from tests.workers.conftest import Run


@pytest.fixture(autouse=True)
def ready(home, monkeypatch):
    home.mkdir(exist_ok=True)
    (home / "secret-key").write_text(settings.SECRET_KEY)
    if connection.vendor == "postgresql":
        monkeypatch.setenv("PATH", f"{programs.postgresql()}:{os.environ['PATH']}")


@pytest.fixture
def run(transactional_db, alice):
    """A running job with a log, a metric and a checkpoint."""
    run = Run(alice, keep_checkpoints=2)
    run.say("start")
    run.print(b"before\n")
    run.say("epoch", epoch=1, position=1, metrics={"loss": 1})
    run.checkpoint(1)
    run.sync(rounds=1)
    yield run
    for link in run.links.values():
        link.close()


def lose_everything():
    """All but the clusters, and the key that this process goes on using."""
    call_command("flush", interactive=False, verbosity=0, inhibit_post_migrate=True)
    shutil.rmtree(settings.HOME)
    settings.HOME.mkdir()
    (settings.HOME / "secret-key").write_text(settings.SECRET_KEY)
