"""The real parsers read the same values from the same spellings."""

import json
import math
import re
import shlex

import pytest

from tests.schedulers import spellings

pytestmark = [pytest.mark.slow, pytest.mark.full]


def feed(transport, text, command):
    reply = transport.run(f"printf %s {shlex.quote(text)} | {command}")
    assert reply.code == 0, (text, reply.complaint)
    return reply.text


def test_condor_submit_agrees(connect):
    transport = connect()
    for lines, fields in spellings.HTCONDOR:
        text = feed(transport, spellings.submit_file(lines), "condor_submit -dry-run - -")
        ad = {name.lower(): value for name, value in re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE)}
        assert {name: _from_ad(ad, name) for name in fields} == fields, lines


def _from_ad(ad, field):
    match field:
        case "disk_mb":
            return math.ceil(int(ad["requestdisk"]) / 1024)
        case "minutes":
            return math.ceil(min(int(ad[name]) for name in ad if re.fullmatch("allowed.*duration", name)) / 60)
        case "gpu_capability":
            return str(float(ad["gpusmincapability"]))
        case "arguments" if "args" in ad:
            return ad["args"][1:-1].replace('\\"', '"').split()
        case "arguments":
            words = re.findall(r"(?:'(?:[^']|'')*'|[^ '])+", json.loads(ad["arguments"]))
            return [re.sub("'((?:[^']|'')*)'", r"\1", word).replace("''", "'") for word in words]
    names = {"memory_mb": "requestmemory", "gpu_memory_mb": "gpusminmemory", "name": "jobbatchname"}
    return json.loads(ad[names.get(field, f"request{field}")])


def test_sbatch_agrees(connect):
    transport = connect()
    for options, fields in spellings.SLURM:
        feed(transport, spellings.batch_script(options), "sbatch --hold --comment=spelling")
        job = transport.run("squeue -h -t pending -o '%i %k' | grep spelling").text.split()[0]
        text = transport.run(f"scontrol -o show job {job}; scancel {job}").text
        shown = dict(re.findall(r"([\w:/]+)=(.*?)(?= [\w:/]+=|\s*$)", text))
        assert {name: _from_job(shown, name) for name in fields} == fields, (options, text)


def _from_job(job, field):
    tres = dict(entry.split("=") for entry in job["TRES"].split(","))
    match field:
        case "minutes":
            days, hours, minutes = re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):00", job["TimeLimit"]).groups("0")
            return (int(days) * 24 + int(hours)) * 60 + int(minutes)
        case "gpus":
            each = next(job[name] for name in ("TresPerNode", "TresPerJob", "TresPerTask") if name in job)
            return int(each.partition("gpu")[2][1:] or 1) * (int(job["NumTasks"]) if "TresPerTask" in job else 1)
        case "cpus" if "CpusPerTres" in job:
            return int(job["CpusPerTres"].split(":")[-1]) * _from_job(job, "gpus")
        case "cpus":
            return int(tres["cpu"])
        case "memory_mb" if "MemPerTres" in job:
            return int(job["MemPerTres"].split(":")[-1]) * _from_job(job, "gpus")
        case "memory_mb":
            return int(tres["mem"][:-1]) * {"M": 1, "G": 1024}[tres["mem"][-1]]
    return job[{"name": "JobName", "exclude": "ExcNodeList", "slurm_account": "Account"}[field]]
