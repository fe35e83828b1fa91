"""The form's repository fields. Nothing here is fetched."""

import pytest

from gpuportal.schedulers import repositories
from jobs.models import Job
from jobs.secrets import vault
from tests.people import upload

URL = "https://git.invalid/lab/study.git"


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        (f" git clone {URL}\n", URL),
        (f'"{URL}"', URL),
        (f"git+{URL}", URL),
        ("git@git.invalid:lab/study.git", None),
        ("alias:study", None),
        ("ssh://git@git.invalid:2222/lab/study", None),
        ("ssh://[::1]/study", None),
        ("$HOME/my study", "~/my study"),
        ("/home/me@site/study/.git", None),
    ],
)
def test_an_address_is_taken_as_people_paste_it(typed, kept):
    assert repositories.tidy_url(typed) == (kept or typed)
    assert repositories.Source(kept or typed).name.endswith("study")


def test_what_git_could_read_as_more_than_a_name_is_refused(alice):
    for url in (
        "--upload-pack=x",
        "ext::sh -c x",
        "fd::3",
        "ssh://-oX=y/a",
        "-oX=y:a",
        "host:-a",
        "/a\nb",
        "ftp://a/b",
    ):
        assert alice.refusal(script=None, git_url=url).startswith("git_url: "), url
    for ref in ("--all", "+main", "a:b", "main~1", "a b", "a..b", "*"):
        assert alice.refusal(script=None, git_url=URL, git_commit=ref).startswith("git_commit: "), ref


def test_credentials_in_an_address_are_refused_and_not_echoed(alice):
    urls = ("https://me:hunter2@h/a", "https://hunter2@h/a", "HTTP://me:x/hunter2@x@h/a", "ssh://me:hunter2@h/a")
    for url in (*urls, "https://h/a?private_token=hunter2", "me:hunter2@h:a"):
        fields = {"git_url": url, "cluster": "practice-slurm", "pools": "normal"}
        pages = [alice.browser.post(f"/jobs/{page}", fields).text for page in ("new", "new/preview", "new/forecast")]
        for answer in (alice.refusal(script=None, git_url=url), *pages):
            assert "must hold no user name, password or token" in answer and "hunter2" not in answer, url


def test_fields_that_do_not_go_together_are_refused(alice):
    vault.put(alice.user.pk, "GIT", "a token")
    assert "a script or a repository" in alice.refusal(git_url=URL)
    assert "Name the repository" in alice.refusal(git_commit="main")
    assert "only to an https address" in alice.refusal(script=None, git_url="http://h/a", git_secret="GIT")
    assert "no secret OTHER" in alice.refusal(script=None, git_url=URL, git_secret="OTHER")
    assert "one command" in alice.refusal(script=None, git_url=URL, entry="a.py && b.py")
    assert "End the address at .git" in alice.refusal(script=None, git_url=f"{URL}@main")
    assert "address of a page" in alice.refusal(script=None, git_url="https://git.invalid/lab/study/-/tree/main")


def test_a_rerun_can_change_where_its_code_comes_from(alice):
    vault.put(alice.user.pk, "GIT", "a token")
    job = alice.submit(script=None, git_url=URL, git_commit="a" * 40, git_secret="GIT", files=[upload("a.txt")])
    assert "repository.tar" in job.submissions.get().submit_file and URL in alice.page(f"/jobs/{job.pk}/again")

    def rerun(job, **changes):
        return Job.objects.get(pk=alice.api.post(f"/api/v1/jobs/{job.pk}/rerun", changes).json()["id"])

    assert (rerun(job).git, rerun(job).code_hash) == (job.git, job.code_hash)
    assert rerun(job, git_commit="b" * 40).code_hash != job.code_hash
    assert rerun(job, git_url=f"{URL}2").git == {**job.git, "url": f"{URL}2", "secret": ""}
    uploaded = rerun(job, git_url="", script=upload())
    assert (uploaded.git, uploaded.entry, uploaded.inputs.count()) == ({}, "train.py", 2)
    assert [file.name for file in rerun(uploaded, git_url=URL).inputs.all()] == ["a.txt"]
