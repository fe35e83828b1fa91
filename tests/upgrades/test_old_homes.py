"""What earlier commits stored opens whole, and their jobs go on."""

import pytest

from tests.upgrades import homes

pytestmark = pytest.mark.slow

BEFORE_THE_DOCTOR, BEFORE_DEPLOYMENTS = "a48fd22", "4453117"


def opens(place, home="home"):
    return homes.script(homes.ROOT, place, "opening.py", home) == "All of it opens.\n"


@pytest.mark.parametrize("commit", [BEFORE_THE_DOCTOR, BEFORE_DEPLOYMENTS])
def test_an_old_home_opens(commit, tmp_path):
    homes.unpack(commit, tmp_path)
    assert opens(tmp_path)


def test_a_backup_of_an_old_schema_is_restored_and_migrated(tmp_path):
    homes.unpack(BEFORE_THE_DOCTOR, tmp_path)
    assert homes.command(homes.ROOT, tmp_path, "backup", "old.tar") == "old.tar\n"
    assert b"0009_doctor" not in (tmp_path / "old.tar").read_bytes()
    homes.command(homes.ROOT, tmp_path, "restore", "old.tar", home="new")
    assert opens(tmp_path, "new")


@pytest.mark.full
@pytest.mark.parametrize("commit", [BEFORE_THE_DOCTOR, BEFORE_DEPLOYMENTS])
def test_what_an_old_commit_stores_now_opens(commit, tmp_path):
    homes.store(commit, tmp_path)
    assert opens(tmp_path)
