"""What a job runs, and the answer that it must give."""

import hashlib
import random
from dataclasses import dataclass
from pathlib import Path

SCRIPTS = Path(__file__).with_name("scripts")
STEPS = 1000
LARGE_MB = 20
FAILURE = 3

_ENTRIES = {
    "train.py": "import chain\n\nchain.main(revision={})\n",
    "train.sh": "#!/bin/sh\npython -c 'import chain; chain.main(revision={})' \"$@\"\n",
}


@dataclass(frozen=True)
class Chain:
    name: str
    entry: str = "train.py"
    checkpoint_mb: int = 0
    model_mb: int = 0
    exit_code: int = 0

    interval = 1  # steps between checkpoints

    @property
    def fields(self):
        arguments = f"{self.name} 4 {self.checkpoint_mb} {self.model_mb} {self.exit_code}"
        return {"name": self.name, "arguments": arguments, "memory_mb": 300}

    def uploads(self, revision=0):
        return [("script", (self.entry, _ENTRIES[self.entry].format(revision))), *_modules("chain.py", "witness.py")]

    @property
    def answer(self):
        link = self.name.encode()
        for _ in range(STEPS):
            link = hashlib.sha256(link).digest()
        return link.hex()

    def model(self):
        """Files that the model must hold."""
        weights = random.Random(bytes.fromhex(self.answer)).randbytes(self.model_mb << 20)
        return {"answer": self.answer.encode(), "weights": weights}


@dataclass(frozen=True)
class Keras:
    name: str

    interval = 4
    checkpoint_mb = exit_code = 0
    answer = str(16 * 6)

    @property
    def fields(self):
        return {"name": self.name, "arguments": f"{self.name} 5", "memory_mb": 2048, "checkpoint_epochs": self.interval}

    def uploads(self):
        return [("script", ("train.py", (SCRIPTS / "keras_steps.py").read_text())), *_modules("witness.py")]

    def model(self):
        return {"answer": self.answer.encode()}


def draw(number, chance, large=False):
    """The workload of the soak's job `number`. Only a long soak gets as far as a Keras job."""
    name = f"soak-{number:03d}"
    if number % 12 == 4 and number > 12 and not large:
        return Keras(name)
    return Chain(
        name,
        entry="train.sh" if number % 3 == 0 else "train.py",
        checkpoint_mb=LARGE_MB if large else 0,
        model_mb=LARGE_MB if chance.random() < 0.2 else 0,
        exit_code=FAILURE if number % 7 == 5 else 0,
    )


def _modules(*names):
    return [("files", (name, (SCRIPTS / name).read_text())) for name in names]
