"""Which of the script's files a Keras checkpoint holds."""

import tarfile

from gpuportal.runner.exchange import Plan
from gpuportal.runner.hook import outputs
from gpuportal.runner.hook.report import Reporter


def test_of_what_was_written_before_the_fit_only_small_whole_folders_are_kept(tmp_path):
    folder = tmp_path / "work/0001"
    sizes = {"labels.json": 10, "runs/noon/config.json": 10, "table/labels.csv": 10, "table/rows.npy": 2_000_000}
    sizes |= {f"images/{number}.png": 10 for number in range(200)} | {"a.npy": 600_000, "b.npy": 700_000}
    for name, size in sizes.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(bytes(size))
    plan = Plan(1, str(folder), {}, 1, None, [])
    of_fit = outputs.Outputs(outputs.Workspace(plan, Reporter.at(str(tmp_path))))
    (folder / "table/history.csv").write_text("loss")

    of_fit.save(tmp_path, 0, [])

    with tarfile.open(tmp_path / outputs.ARCHIVE) as archive:
        assert sorted(archive.getnames()) == ["a.npy", "labels.json", "runs/noon/config.json", "table/history.csv"]
