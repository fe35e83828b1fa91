"""The epoch loop is found in the syntax tree, and the form's forecast follows from that."""

import textwrap

import pytest

from gpuportal.runner.survey import forecast
from gpuportal.runner.survey.command import survey

# In each, the loops to be chosen carry a comment.
SHAPES = {
    "any name": """
        for round_ in range(9):  # here
            for x in loader:
                model(x).backward()
        for i in range(3):
            print(i)
        """,
    "through functions": """
        def step(x): optimizer.step()
        def train():
            model.train()
            for x in loader: step(x)
        def test():
            for x in loader: model.train()
        def main():
            for e in tqdm(range(9)):  # here
                train(), test()
        """,
    "folds": """
        for fold, rows in enumerate(folds.split(x)):
            for i in range(9):  # here
                for x in loader: loss.backward()
        """,
    "seeds": """
        def run():
            optimizer = torch.optim.SGD(model.parameters())
            for t in range(9):  # here
                loss.backward()
        for seed in range(3): run()
        """,
    "a search, and then the best": """
        def train(n):
            for i in range(n):  # here
                for x in loader: loss.backward()
        for trial in range(2):  # here
            train(2)
        train(50)
        """,
    "phases and critics": """
        for i in range(9):  # here
            if i == 5: optimizer = torch.optim.SGD(model.parameters())
            for phase in ["train", "val"]:
                for x in loaders[phase]:
                    for _ in range(5): loss.backward()
        """,
    "a new optimizer in each epoch": """
        for i in range(9):  # here
            optimizer = Adam(model.parameters())
            for start in range(0, len(x), 32): loss.backward()
        """,
    "updates of a policy": """
        for update in range(9):  # here
            for epoch in range(4): loss.backward()
        """,
    "while": """
        while True:  # here
            for micro in range(4): scaler.scale(loss).backward()
        """,
    "two stages": """
        for i in range(9):  # here
            loss.backward()
        for i in range(9):  # here
            loss.backward()
        """,
    "a traced step": """
        def one(x):
            for _ in range(2): optimizer.apply_gradients(x)
        step = tf.function(one)
        for i in range(9):  # here
            strategy.run(step, args=(x,))
        """,
    "a class": """
        class Solver:
            def train(self):
                for self.epoch in range(9):  # here
                    self.agent.train(1)
        class Agent:
            def train(self, n):
                for x in self.loader: self.opt.step()
        """,
    "a library's step": """
        import torch, engine
        for epoch in range(9):  # here
            engine.run(epoch)
        """,
    "named": """
        from gpuportal import epochs
        for seed in range(3):
            bar = tqdm(epochs(9, model=model))
            for i in bar:  # here
                anything()
        """,
    "fit in a loop": """
        import keras
        for epoch in range(9): model.fit(x)
        """,
}


def sites(folder, source, *arguments, **files):
    for name, text in {"train": source, **files}.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))
    return survey([*arguments] or ["--", str(folder / "train.py")], str(folder))["sites"]


@pytest.mark.parametrize("source", SHAPES.values(), ids=SHAPES)
def test_the_epoch_loop_is_chosen(tmp_path, source):
    marked = [number for number, line in enumerate(source.split("\n"), 1) if line.endswith("# here")]
    assert sorted(site["line"] for site in sites(tmp_path, source)) == marked


@pytest.mark.parametrize("arguments", [["-m", "train"], ["-W", "ignore", "-umtrain"], ["-c", "import train"]])
def test_a_loop_is_found_in_a_module_that_is_used(tmp_path, arguments):
    engine = """
        def fit():
            for i in range(9): loss.backward()
        def unused():
            for i in range(9): loss.backward()
        if __name__ == "__main__":
            for i in range(9): loss.backward()
        """
    found = sites(tmp_path, "from engine import fit as go; go()", *arguments, engine=engine, other=SHAPES["while"])
    assert [(site["file"], site["line"]) for site in found] == [("engine.py", 3)]


def test_only_what_no_later_pass_or_line_reads_is_dead(tmp_path):
    source = """
        def report(x): print(shown, x)
        for epoch in range(9):
            total = 0
            for x, y in loader:
                loss = model(x, y, hidden)
                hidden = shown = last = loss.backward()
                total += loss
                count += 1
            if total < best:
                best = rare = total
            print(loss, rare)
            later = lambda: closed
            closed = 1
        print(last)
        """
    assert sites(tmp_path, source)[0]["dead"] == ["epoch", "later", "total", "x", "y"]


SPAWNS = "def work(rank):\n  for i in range(9): loss.backward()\nmp.spawn(work)\n"


@pytest.mark.parametrize(
    ("source", "level", "method"),
    [
        (SHAPES["folds"], "exact", "loop"),
        (SHAPES["named"], "exact", "named"),
        (SHAPES["fit in a loop"], "exact", "keras"),
        ("import lightning as L\nL.Trainer().fit(model)", "exact", "lightning"),
        ("from transformers import Trainer\nTrainer().train()", "exact", "trainer"),
        ("import sys\nsys.exit(85)", "inexact", "own"),
        ("import sklearn\nforest.fit(x)", "none", ""),
        ("print(1)", "none", ""),
        (SPAWNS, "none", "loop"),
        (f"{SPAWNS}work(0)", "unknown", "loop"),
        ("import library\nlibrary.train()", "unknown", ""),
        ("print(", "unknown", ""),
        ("\0", "unknown", ""),
        ("x = " + "1+" * 100_000 + "1", "unknown", ""),
    ],
    ids=range(14),
)
def test_the_forecast(source, level, method):
    verdict = forecast("train.py", {"train.py": textwrap.dedent(source).encode()})
    assert (verdict.level, verdict.method) == (level, method)
    assert bool(verdict.reason) == (level != "exact")


@pytest.mark.parametrize("command", ["python src/a.py", "torchrun --standalone -m src.a"])
def test_the_forecast_of_a_shell_script_is_that_of_its_python(command):
    sources = {"run.sh": command.encode(), "src/a.py": textwrap.dedent(SHAPES["while"]).encode(), "b.py": b"print("}
    assert forecast("run.sh", sources).place == "src/a.py:2"


OPEN_ITERATOR = """
import torch
net = Net()
adam = torch.optim.Adam(net.parameters())
loader = DataLoader(data, num_workers=2)
batches = iter(loader)
for step in range(args.steps):
    try:
        x = next(batches)
    except StopIteration:
        batches = iter(loader)
        x = next(batches)
    net(x).backward()
"""
GENERATOR = "def feed():\n while True:\n  yield 1\n  yield 2" + OPEN_ITERATOR.replace("iter(loader)", "feed()")
QUEUE = OPEN_ITERATOR.replace("iter(loader)", "queue.Queue()").replace("next(batches)", "batches.get()")


@pytest.mark.parametrize("source", [OPEN_ITERATOR, GENERATOR, QUEUE], ids=["iterator", "generator", "queue"])
def test_what_the_first_epoch_would_refuse_is_forecast_with_the_way_out(source):
    verdict = forecast("train.py", {"train.py": source.encode()})
    assert (verdict.level, "`batches`" in verdict.reason) == ("none", True)
    assert verdict.advice[1] == "for step in epochs(args.steps, net=net, adam=adam):"


@pytest.mark.parametrize(
    "source",
    [
        OPEN_ITERATOR.replace("=2", "=0"),
        OPEN_ITERATOR.replace("=2", "=args.workers"),
        OPEN_ITERATOR.replace("    try:", "    batches = iter(loader)\n    try:"),
        OPEN_ITERATOR.replace("iter(loader)", "itertools.cycle(loader)"),
        OPEN_ITERATOR.replace("x = next(batches)", "x = next(batches) if args.extra else 0"),
        OPEN_ITERATOR + "for epoch in range(9): loss.backward()",
        GENERATOR.replace("  yield 2", "  pass"),
    ],
    ids=range(7),
)
def test_what_may_yet_be_saved_raises_no_alarm(source):
    assert forecast("train.py", {"train.py": source.encode()}).level == "exact"
