import textwrap
from pathlib import Path

import pytest

PREAMBLE = "import os, random, sys, toy; random.seed(1); model = toy.Model()"


@pytest.fixture
def toy_job(make_job):
    def make(script, files=None, **options):
        files = {"toy.py": Path(__file__).with_name("toy.py"), **(files or {})}
        job = make_job("", files=files, **options)
        job.script = script if options.get("interpreter") else PREAMBLE + textwrap.dedent(script)
        job.write_input(job.entry, job.script)
        return job

    return make
