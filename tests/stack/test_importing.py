"""A submit file fills the form in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.full]

BATCH_SCRIPT = """\
#!/bin/bash
#SBATCH -p preempt --gres=gpu:2
#SBATCH --mem=3G -t 2:00:00 --exclusive -x n2
#SBATCH --mail-user=<me@example.org>
module load cuda
python train.py --title 'a b'
"""
REQUIREMENTS = " && ".join(f'Machine != "node{number}"' for number in range(20))  # too long for an address
SUBMIT_FILE = f"""\
WantGPULab = true
+GPUJobLength = "long"
want_ospool = true
requirements = {REQUIREMENTS}
queue
"""
DROP = """(target, text) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], "job.sub"));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def choose(field, name, text):
    field.set_input_files({"name": name, "mimeType": "text/plain", "buffer": text.encode()})


def test_a_chosen_or_dropped_file_fills_the_form(page):
    page.goto("/jobs/new")
    script, chooser = page.locator("#id_script"), page.get_by_label("Bring your submit file")
    preview, report = page.locator("#preview"), page.locator("#import-report")
    choose(script, "train.py", "print(1)")
    page.locator("#id_cpus").fill("3")

    choose(chooser, "job.sh", BATCH_SCRIPT)
    for line in ("--partition=preempt\n", "--gres=gpu:2", "--mem=3072M", "--time=2:00:00", "--cpus-per-task=3"):
        expect(preview).to_contain_text(line)
    expect(preview).to_contain_text("--exclusive")
    expect(page.locator("#id_exclude")).to_have_value("n2")
    expect(page.locator("#id_arguments")).to_have_value("--title 'a b'")
    expect(report.locator("pre")).to_have_text("#SBATCH --mail-user=<me@example.org>\nmodule load cuda")

    page.locator("#id_name").evaluate(DROP, SUBMIT_FILE)
    expect(preview).to_contain_text('+GPUJobLength = "long"')
    expect(page.locator("#pool-ospool")).to_be_checked()
    expect(preview).to_contain_text('"node19"')
    expect(report).to_contain_text("WantGPULab lacks its +")

    choose(chooser, "train.py", "print(1)")
    expect(report).to_contain_text("The form is as it was")
    expect(page.locator("#pool-ospool")).to_be_checked()
    assert script.evaluate("field => field.files[0].name") == "train.py"
