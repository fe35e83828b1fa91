import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpuportal.cli import main

LOGS = Path(__file__).parent / "logs"
LOG = "Epoch [3/30], Loss: 0.25\nTraceback (most recent call last):\nModuleNotFoundError: No module named 'timm'\n"


def explain(capsys, *words):
    main(["explain", *map(str, words)])
    return capsys.readouterr().out


@pytest.mark.parametrize("sample", sorted(path.parent.name for path in LOGS.glob("*/expected.json")))
def test_each_sample_gets_its_answer(sample, capsys):
    expected = json.loads((LOGS / sample / "expected.json").read_text())
    ending = [] if expected.get("exit_code") is None else ["--exit-code", expected["exit_code"]]
    answer = json.loads(explain(capsys, LOGS / sample / "output.log", "--json", *ending))
    found = [(finding["cause"], finding["fatal"]) for finding in answer["findings"]]
    if expected.get("cause"):
        assert found[0] == (expected["cause"], expected["fatal"])
        assert all(finding[part] for finding in answer["findings"] for part in ("title", "evidence", "advice"))
    else:
        assert found == []
    if expected["kind"] == "progress":
        progress, names = answer["progress"], ("epoch", "epochs", "step")
        assert [progress[name] for name in names] == [expected[name] for name in names]
        assert expected["metrics"].items() <= progress["metrics"].items()


@pytest.mark.parametrize(
    "saved",
    [
        LOG.encode("utf-8-sig"),
        LOG.encode("utf-16"),
        LOG.encode("utf-16-le"),
        LOG.encode("utf-16-be"),
        LOG.encode("utf-32"),
        LOG.replace("\n", "\r\n").encode(),
        LOG.strip().encode(),
        LOG.replace(" ", "\xa0").encode(),
        gzip.compress(LOG.encode()),
    ],
    ids=["bom", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "crlf", "no last newline", "no-break spaces", "gzip"],
)
def test_a_log_as_people_save_it_reads_like_a_clean_one(saved, tmp_path, capsys):
    (tmp_path / "clean").write_text(LOG)
    (tmp_path / "saved").write_bytes(saved)
    clean, other = (explain(capsys, tmp_path / name, "--exit-code", 1) for name in ("clean", "saved"))
    assert other == clean
    assert clean.startswith("Progress: epoch 3 of 30\nMetrics: loss 0.25\n")
    assert "[missing-module, fatal]" in clean


def test_a_loss_that_is_not_finite_is_null_in_json(tmp_path, capsys):
    (tmp_path / "log").write_text("step 1 loss 0.5\nstep 2 loss nan\nstep 3 loss nan\n")
    answer = json.loads(explain(capsys, tmp_path / "log", "--json"))
    assert (answer["progress"]["metrics"], answer["findings"][0]["cause"]) == ({"loss": None}, "nan-loss")


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "Is a directory"), ("cut", "ended")])
def test_a_log_that_cannot_be_read_is_named(name, cause, tmp_path, capsys):
    (tmp_path / "cut").write_bytes(gzip.compress(LOG.encode())[:-12])
    with pytest.raises(SystemExit, match="2"):
        explain(capsys, tmp_path / name)
    assert cause in capsys.readouterr().err


def test_it_reads_standard_input_and_needs_no_home_or_django(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "gpuportal.cli", "explain", "-"]
    environment = {"GPUPORTAL_HOME": str(tmp_path / "home")}
    done = subprocess.run(command, input=b"", capture_output=True, check=True, env=environment, cwd=LOGS.parents[2])
    assert done.stdout == b"Progress: none found\n\nNo problem was found.\n"
    assert b"django" not in done.stderr
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("times", "causes"),
    [
        ("time (data): 3.012 (0.003)", []),
        ("time (data): 3.012 (2.803)", ["slow-data-loading"]),
        ("Data (t): 0.003 Batch (t): 3.012", []),
        ("Data (t): 2.803 Batch (t): 3.012", ["slow-data-loading"]),
    ],
)
def test_the_wait_for_data_is_told_from_the_whole_step(times, causes, tmp_path, capsys):
    (tmp_path / "log").write_text("".join(f"epoch 1, iter {step}0, {times} loss: 0.5\n" for step in range(1, 9)))
    answer = json.loads(explain(capsys, tmp_path / "log", "--json"))
    assert [finding["cause"] for finding in answer["findings"]] == causes


@pytest.mark.parametrize(("error", "fatal"), [("ValueError: Input contains NaN.", True), ("KeyError: 'a'", False)])
def test_a_nan_loss_is_fatal_if_the_script_dies_of_a_nan(error, fatal, tmp_path, capsys):
    (tmp_path / "log").write_text(f"step 1 loss 0.4\nstep 2 loss nan\nstep 3 loss nan\n{error}")
    answer = json.loads(explain(capsys, tmp_path / "log", "--json", "--exit-code", 1))
    assert [(finding["cause"], finding["fatal"]) for finding in answer["findings"]] == [("nan-loss", fatal)]


@pytest.mark.parametrize("wording", ["tokens/s={}", "{} samples/sec", "throughput: {}", "img/s {}"])
@pytest.mark.parametrize("slow_lines", [2, 12])
def test_a_lasting_fall_in_throughput_is_a_slowdown(wording, slow_lines, tmp_path, capsys):
    rates = [3200] * 12 + [800] * slow_lines
    lines = [f"step {step}0 loss 0.5, {wording.format(rate)}\n" for step, rate in enumerate(rates, 1)]
    (tmp_path / "log").write_text("".join(lines))
    found = json.loads(explain(capsys, tmp_path / "log", "--json"))["findings"]
    told = "It trained on 3,200 samples or tokens a second until step 130, then 800, and last 800."
    assert [finding["evidence"] for finding in found] == [told] * (slow_lines > 2)


@pytest.mark.parametrize(
    ("line", "causes"),
    [
        ("Epoch 0:  50%|##  | {}0/480 [00:50<00:50,  4.76it/s, v_num=3, train_loss=nan.0]", ["nan-loss"]),
        ("{{'loss': 0.0, 'grad_norm': nan, 'learning_rate': 2e-05, 'epoch': 0.{}}}", ["nan-loss"]),
        ("{{'loss': 0.4, 'grad_norm': nan, 'learning_rate': 2e-05, 'epoch': 0.{}}}", []),
        ("{{'loss': 0.0, 'grad_norm': 0.0, 'learning_rate': 2e-05, 'epoch': 0.{}}}", []),
    ],
)
def test_a_nan_loss_is_known_as_the_trainers_disguise_it(line, causes, tmp_path, capsys):
    (tmp_path / "log").write_text("".join(f"{line.format(number)}\n" for number in range(1, 5)))
    found = json.loads(explain(capsys, tmp_path / "log", "--json"))["findings"]
    assert [finding["cause"] for finding in found] == causes


def test_a_log_that_counts_samples_still_shows_its_wait_for_data(tmp_path, capsys):
    line = "Train Epoch: 0 [{}/2905088 (2%)] Data (t): 2.6 Batch (t): 2.9 Loss: 3.8\n"
    (tmp_path / "log").write_text("".join(line.format(51200 * number) for number in range(1, 9)))
    (finding,) = json.loads(explain(capsys, tmp_path / "log", "--json"))["findings"]
    assert finding["cause"] == "slow-data-loading" and "2.6 s" in finding["evidence"]
