"""What model.tar.gz holds when no Keras model is involved."""

import pytest

OWN_ARCHIVE = """
    import os, tarfile
    open("weights.bin", "w").write("trained")
    open("scratch.txt", "w").write("not for the archive")
    os.makedirs("out")
    with tarfile.open({path!r}, "w:gz") as archive:
        archive.add("weights.bin")
    """


def test_it_holds_what_the_script_wrote_or_changed_and_no_other_input(make_job):
    job = make_job(
        """
        import os, sibling
        os.makedirs("plots/é")
        open("plots/é/loss, final.txt", "w").write("0.1")
        open("notes.txt", "a").write(" changed")
        os.chdir("/")
        """,
        files={"sibling.py": "", "data.csv": "1,2", "notes.txt": "given"},
    )
    assert job.run().model_files() == {"plots/é/loss, final.txt": b"0.1", "notes.txt": b"given changed"}
    assert (job.folder / "inputs" / "notes.txt").read_text() == "given"


@pytest.mark.parametrize("path", ["model.tar.gz", "out/model.tar.gz"])
def test_the_scripts_own_archive_is_returned_as_it_is(make_job, path):
    start = make_job(OWN_ARCHIVE.format(path=path)).run()
    assert start.model_files() == {"weights.bin": b"trained"}
    assert (start.folder / "model.tar.gz").read_bytes() == (start.working_folder / path).read_bytes()


def test_an_uploaded_archive_is_not_taken_for_the_scripts_own(make_job):
    start = make_job("open('new.txt', 'w').write('new')", files={"model.tar.gz": "pretrained"}).run()
    assert start.model_files() == {"new.txt": b"new"}


def test_only_links_to_outputs_are_followed(make_job, tmp_path):
    (tmp_path / "data.bin").write_text("a large data set")
    start = make_job(
        f"""
        import os
        open("epoch-7", "w").write("weights")
        os.symlink("epoch-7", "best")
        os.symlink({str(tmp_path)!r}, "data")
        os.symlink("absent", "broken")
        os.mkfifo("pipe")
        """
    ).run()
    assert start.model_files() == {"epoch-7": b"weights", "best": b"weights"}


def test_an_empty_archive_is_explained(make_job):
    start = make_job("print('nothing saved')").run()
    assert start.model_files() == {}
    assert "model.tar.gz is empty" in start.notices[0]
