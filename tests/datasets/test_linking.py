"""The working folder's links, across checkpoints that were made with the dataset or without it."""

import tarfile

import pytest

from gpuportal.runner import archive, datasets, origin, own_files
from gpuportal.runner.exchange import Plan
from gpuportal.runner.hook import outputs
from gpuportal.runner.hook.report import Reporter
from gpuportal.runner.patterns import Patterns
from gpuportal.runner.spec import Origin
from gpuportal.runner.workspace import Workspace


@pytest.fixture
def start(tmp_path):
    for name, text in {"inputs/train.py": "", "inputs/data/README.md": "", "pets/cats/1": "cat"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def make(folder, place=None, paths=("absent", "pets")):
        described = [{"name": "pets", "key": "1", "place": place, "paths": paths, "transferred": True}]
        workspace = Workspace(
            tmp_path / "inputs", tmp_path / folder, datasets.read(described if place else [], tmp_path)
        )
        workspace.copy_uploads()
        workspace.mark_inputs()
        return workspace

    return make


def test_a_dataset_is_a_read_only_link_that_is_neither_saved_nor_packed(start, tmp_path):
    workspace = start("one", "data")
    (workspace.folder / "best").symlink_to("data/cats/1")
    assert (workspace.folder / "data").readlink() == tmp_path / "pets"
    assert not any(path.stat().st_mode & 0o222 for path in (tmp_path / "pets", *tmp_path.glob("pets/**/*")))
    assert [change["path"] for change in own_files.changes(workspace)] == ["best"]
    assert archive.members(workspace.folder, workspace.outputs(), Patterns(())) == {}
    workspace.clear()
    assert (tmp_path / "pets/cats/1").read_text() == "cat"


def test_what_was_saved_without_the_dataset_cannot_replace_it(start, tmp_path):
    before = start("one")
    (before.folder / "raw/pets/cats").mkdir(parents=True)
    (before.folder / "raw/pets/cats/1").write_text("downloaded")
    (before.folder / "raw/cache").write_text("kept")
    own_files.stage(before, own_files.changes(before), own_files.Progress(), tmp_path / "checkpoint", bool)
    with tarfile.open(tmp_path / "model.tar.gz", "w:gz") as model:
        model.add(before.folder / "raw/cache", "raw/pets")
        model.add(before.folder / "raw/cache", "raw")

    after = start("two", "raw/pets")
    origin.unpack(Origin("model", ("model.tar.gz",), "job 1"), tmp_path, after)
    assert own_files.restore(tmp_path / "checkpoint", after) == ["raw/pets"]
    assert [(after.folder / name).read_text() for name in ("raw/pets/cats/1", "raw/cache")] == ["cat", "kept"]


def test_a_trainings_checkpoint_is_not_restored_through_the_link(start, tmp_path):
    def of_fit(workspace):
        plan = Plan(1, str(workspace.folder), workspace.inputs, 1, None, [])
        return outputs.Outputs(outputs.Workspace(plan, Reporter.at(str(tmp_path))))

    before = of_fit(start("one"))
    (before.folder / "raw/cats").mkdir(parents=True)
    for name in ("raw/cats/1", "loss.csv"):
        (before.folder / name).write_text("written")
    record = before.save(tmp_path, 0, [])

    after = of_fit(start("two", "raw"))
    after.restore(tmp_path, record, set(), crowded=False)
    assert [(after.folder / name).read_text() for name in ("raw/cats/1", "loss.csv")] == ["cat", "written"]


def test_a_dataset_that_is_missing_or_in_the_way_is_named(start):
    with pytest.raises(ValueError, match=r"cannot read the dataset “pets” at .*absent"):
        start("one", "data", ["absent"])
    with pytest.raises(ValueError, match=r"since the job has train\.py"):
        start("two", "train.py/x")
