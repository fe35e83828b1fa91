"""The descriptions in portal/openapi are held to the routes, their forms and their answers."""

import json
import re

from django.test import Client
from django.utils import timezone

from jobs.datasets.adding import DatasetForm
from jobs.environments.form import EnvironmentForm
from jobs.intake.form import JobForm
from portal import openapi
from portal.tokens.actions import TokenForm
from tests.cli.serving import add_artifact
from tests.people import upload

TYPES = {"string": [str], "integer": [int], "number": [int, float], "boolean": [bool], "null": [type(None)]}
TYPES |= {"array": [list], "object": [dict]}


def operations():
    paths = openapi.document()["paths"]
    return {
        f"{method.upper()} {path.removeprefix('/api/v1')}": operation
        for path, methods in paths.items()
        for method, operation in methods.items()
    }


def faults(value, schema, place="answer"):
    """Unlike JSON Schema's own rules, these allow no field that is not described."""
    if "$ref" in schema:
        schema = openapi.document()["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    if "anyOf" in schema:
        return min((faults(value, each, place) for each in schema["anyOf"]), key=len)
    names = schema.get("type", list(TYPES))
    kinds = [kind for name in ([names] if isinstance(names, str) else names) for kind in TYPES[name]]
    if type(value) not in kinds or value not in schema.get("enum", [value]):
        return [f"{place} is {value!r}"]
    found = []
    for name, item in value.items() if isinstance(value, dict) else ():
        inner = schema["properties"].get(name) if "properties" in schema else schema.get("additionalProperties", {})
        found += [f"{place}.{name} is not described"] if inner is None else faults(item, inner, f"{place}.{name}")
    for item in value if isinstance(value, list) else ():
        found += faults(item, schema.get("items", {}), f"{place}[]")
    return found


def test_every_route_and_parameter_is_described():
    assert operations().keys() == openapi.descriptions()["routes"].keys()
    for name, operation in operations().items():
        assert all(parameter["description"] for parameter in operation["parameters"]), name
        assert all("content" in answer for status, answer in operation["responses"].items() if status != "204"), name
    served = Client().get("/api/v1/openapi.json").json()
    assert (
        set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(served))) == served["components"]["schemas"].keys()
    )


def test_bodies_have_their_forms_fields():
    forms = {"jobs": JobForm, "datasets": DatasetForm, "environments": EnvironmentForm, "tokens": TokenForm}
    for route, form in forms.items():
        body = operations()[f"POST /{route}"]["requestBody"]["content"]["multipart/form-data"]["schema"]
        assert body["properties"].keys() == form.base_fields.keys()


def test_real_answers_fit_their_descriptions(staff):
    job = staff.submit(memory_budget="auto")
    job.starts.create(number=1, submission=job.submissions.get(), cluster=job.cluster, began=timezone.now(), gpus=1)
    add_artifact(job, b"saved", "checkpoint-1.tar", "checkpoint")
    made = {
        "jobs/preview": {"cluster": "practice-slurm", "script": upload()},
        "jobs/import": {"file": upload("job.sh", "#!/bin/bash\n#SBATCH --mem=4G\npython train.py\n")},
        "jobs": {"cluster": "practice-slurm", "git_url": "https://example.org/a.git", "entry": "a.py", "trial": "true"},
        "environments": {"cluster": "practice-slurm", "kind": "venv", "source": "/opt/venv"},
        "datasets": {"filename": "data.zip", "size": 10},
        "secrets": {"name": "HF_TOKEN", "value": "not a real one"},
        "tokens": {"name": "laptop", "days": 1},
    }
    answers = {f"POST /{route}": staff.api.post(f"/api/v1/{route}", fields) for route, fields in made.items()}
    assert all(answer.status_code < 300 for answer in answers.values())
    ids = {"job_id": job.pk, "environment_id": answers["POST /environments"].json()["id"], "name": "data"}
    for name in operations():
        if name.startswith("GET ") and set(re.findall(r"{(\w+)}", name)) <= ids.keys():
            answers[name] = staff.get(name.removeprefix("GET /").format(**ids))
    for name, answer in answers.items():
        content = operations()[name]["responses"][str(answer.status_code)]["content"]
        if "application/json" in content:
            assert faults(answer.json(), content["application/json"]["schema"]) == [], name
