"""The descriptions in portal/openapi are held to the routes, their forms and their answers."""

import json
import math
import re
from pathlib import Path

from django.test import Client
from django.utils import timezone

from jobs import series
from jobs.datasets.adding import DatasetForm
from jobs.environments.form import EnvironmentForm
from jobs.intake.form import JobForm
from jobs.models.notifications import AllowedHost
from jobs.sweeps.form import SweepForm
from jobs.transitions import locked
from portal import openapi
from portal.tokens.actions import TokenForm
from tests import labs
from tests.cli.serving import add_artifact, change
from tests.jobs.test_occupancy import Counter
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
    body = operations()["POST /sweeps"]["requestBody"]["content"]["multipart/form-data"]["schema"]
    assert body["properties"].keys() == SweepForm.base_fields.keys() - {"trial"}


def test_every_list_has_pages():
    shapes = openapi.descriptions()["shapes"]
    for name, route in openapi.descriptions()["routes"].items():
        if name.startswith("GET ") and (route["answer"].endswith("[]") or "items" in shapes.get(route["answer"], ())):
            assert {"limit", "offset"} <= {each["name"] for each in operations()[name]["parameters"]}, name


def test_the_manual_has_every_route():
    manual = (Path(__file__).parents[2] / "docs" / "api.md").read_text()
    listed = {re.sub(r"{\w+}", "{}", name) for name in re.findall(r"(?m)^\| `([A-Z]+ /\S+)` ", manual)}
    assert listed == {re.sub(r"{\w+}", "{}", name) for name in operations()}


def check(name, answer):
    assert answer.status_code < 300, (name, answer.content)
    ((media, content),) = operations()[name]["responses"][str(answer.status_code)]["content"].items()
    if media == "application/json":
        assert faults(answer.json(), content["schema"]) == [], name
    elif media.startswith("text/"):
        assert answer["Content-Type"].startswith(media), name
    return answer


def test_real_answers_fit_their_descriptions(staff, bob):
    def post(route, **fields):
        return check(f"POST {route}", staff.api.post(f"/api/v1{route.format(**ids)}", fields)).json()

    labs.group("data", bob, leads=[staff], gpus=8)
    job, now = staff.submit(memory_budget="auto", group="data"), timezone.now()
    start = {"submission": job.submissions.get(), "cluster": job.cluster, "began": now, "last_seen": now}
    job.starts.create(number=1, gpus=1, **start)
    labs.spend(bob, 2)
    Counter().count()
    AllowedHost.objects.create(host="hooks.example.org")
    add_artifact(job, b"saved", "checkpoint-1.tar", "checkpoint")
    change(bob.submit(), state="held")
    ids, slurm = {"job_id": job.pk, "name": "data"}, {"cluster": "practice-slurm"}
    post("/jobs/preview", **slurm, script=upload())
    post("/jobs/import", file=upload("job.sh", "#!/bin/bash\n#SBATCH --mem=4G\npython train.py\n"))
    trial = post("/jobs", **slurm, git_url="https://example.org/a.git", entry="a.py", trial="true")
    ids["environment_id"] = post("/environments", **slurm, kind="venv", source="/opt/venv")["id"]
    post("/datasets", filename="data.zip", size=10)
    post("/secrets", name="HF_TOKEN", value="not a real one")
    post("/tokens", name="laptop", days=1)
    post("/jobs/{job_id}/share", group="data")
    post("/usage/attention/cancel", job=trial["id"], reason="It is idle.")
    post("/sweeps/preview", grid="--lr 1 2")
    sweep = post("/sweeps", **slurm, script=upload(), grid="--lr 1 2")
    ids["sweep_id"] = sweep["id"]
    for action, fields in {"cap": {"at_once": 1}, "pause": {}, "resume": {}, "cancel": {}}.items():
        post(f"/sweeps/{{sweep_id}}/{action}", **fields)
    destination = post("/notifications/destinations", kind="json", address="https://hooks.example.org/a")
    ids["destination_id"] = destination["id"]
    post("/notifications/destinations/{destination_id}", events="failed")
    post("/notifications/destinations/{destination_id}/test")
    with locked(job.pk) as row:
        series.append(row, {"loss": [(1, 0.5), (2, math.nan)]})

    lacking = ("/jobs/{job_id}/slowdown", "/jobs/{job_id}/artifacts/{name}", "/compare/model")
    for route in {name.removeprefix("GET ") for name in operations() if name.startswith("GET ")} - {*lacking}:
        query = {"jobs": [job.pk, *sweep["jobs"]]} if route.startswith("/compare") else {}
        check(f"GET {route}", staff.api.get(f"/api/v1{route.format(**ids)}", query))
        if route.startswith("/jobs"):  # a member of its group is shown less
            check(f"GET {route}", bob.api.get(f"/api/v1{route.format(**ids)}"))
    for by in ("group", "user"):
        check("GET /usage/history", staff.get(f"usage/history?by={by}"))
