"""A researcher uploads a folder in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

LONG = f"data/{'é' * 70}/notes, 1.txt"
FILES = {
    "pkg/__init__.py": "",
    "pkg/fit.py": f"import os\nprint(open({LONG!r}).read(), os.environ['NOTE'], sorted(os.listdir()))\n",
    "evaluate.py": "print('evaluating')",
    LONG: "nested",
    ".git/HEAD": "left out",
    "env/pyvenv.cfg": "",
    "env/lib/site.py": "left out",
}


def test_a_folder_survives_a_refusal_and_runs_its_module_on_the_gpu_asked_for(page, tmp_path):
    for name, text in FILES.items():
        (tmp_path / "my study" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "my study" / name).write_text(text)
    page.goto("/jobs/new")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="choose a folder").click()
    chooser.value.set_files(tmp_path / "my study")
    expect(page.locator("#forecast")).to_contain_text("Choose the entry point")
    page.get_by_label("Entry point").fill("pkg.fit")
    page.get_by_label("Environment variables").fill("NOTE=hello")
    expect(page.locator("#project-summary")).to_have_text("my study.tar holds 4 files. It runs pkg.fit.")
    page.get_by_label("Campus pools").check()
    page.get_by_text("GPU model and site options").click()
    page.get_by_label("GPU model").fill("L40")
    page.get_by_label("Requirements").fill("Cpus = 1")
    page.get_by_role("button", name="Submit job").click()
    expect(page.get_by_role("alert")).to_contain_text("Write == to compare")

    page.get_by_label("Requirements").fill("Cpus >= 1")
    expect(page.locator("#preview")).to_contain_text("requirements = Cpus >= 1")
    page.get_by_role("button", name="Submit job").click()

    expect(page.locator("main")).to_contain_text("nested hello ['data', 'evaluate.py', 'pkg']", timeout=90_000)
    expect(page.locator("main")).to_contain_text("Pretend L40")
