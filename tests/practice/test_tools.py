import platform
import subprocess

import pytest

from gpuportal.practice import PracticeError, tools
from gpuportal.practice.clusters import PracticeClusters


def test_installed_tools_are_not_installed_again():
    tools.install_clusters(print)
    server = tools.install_redis(print)
    said = []
    tools.install_clusters(said.append)
    assert (tools.install_redis(said.append), said) == (server, [])


def test_macos_is_told_why_it_has_no_practice_clusters(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(PracticeError, match="need Linux, and this is macOS"):
        tools.install_clusters(print)


def test_starting_without_the_tools_says_how_to_get_them(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPORTAL_TOOLS", str(tmp_path / "tools"))
    with pytest.raises(PracticeError, match="Run `gpuportal start` to install them"):
        PracticeClusters(tmp_path / "practice").start()


@pytest.mark.full
def test_an_interrupted_installation_into_an_odd_folder_is_redone(start, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPORTAL_TOOLS", str(tmp_path / "José's tools"))
    tools.install_clusters(print)
    slurm = tools.cluster_tools().slurm
    (slurm / ".installed").unlink()
    (slurm / "usr/bin/sinfo").unlink()

    said = []
    tools.install_clusters(said.append)
    assert said == ["Installing Slurm 22.05.8 from Debian bookworm"]
    clusters, login = start(tmp_path / "home")
    assert subprocess.check_output(clusters.inside(["sinfo", "--version"]), text=True).split()[1] == "22.05.8"
    jobs = [login.submit(scheduler, 'echo ran >"$FOLDER/said"') for scheduler in ("htcondor", "slurm")]
    assert [login.wait_for_lines(job, "said") for job in jobs] == [["ran"], ["ran"]]
