"""Every route, by every method, as a stranger, another user, a group's member, staff and the owner."""

import io
import re
import zipfile
from http.cookies import SimpleCookie

from django.apps import apps
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver, path

from clusters.models import Cluster
from jobs import series
from jobs.models import Examination, Job
from jobs.transitions import locked
from portal import urls
from portal.api import api
from portal.views import signin
from tests import labs
from tests.cli.serving import add_artifact, print_to_log
from tests.people import Person, upload
from tests.routes import headers
from tests.routes.rules import MEMBER, ONLY_STAFF, OTHER, OWNER, ROLES, RULES, STAFF, STRANGER

SHARED, PRIVATE = "sharedword", "privateword"  # in what the group may read, and in what only the owner may
UNSEEN = {STRANGER: (SHARED, PRIVATE), OTHER: (SHARED, PRIVATE), MEMBER: (PRIVATE,), STAFF: (), OWNER: ()}


def patterns(entries, prefix="/"):
    for entry in entries:
        route = prefix + str(entry.pattern).strip("^$")
        if not hasattr(entry, "url_patterns"):
            yield route
        elif entry.namespace != api.urls_namespace:
            yield from patterns(entry.url_patterns, route)


def routes():
    """As pairs of a method and a path with {parameters}."""
    for route in patterns(get_resolver().url_patterns):
        for whose in ("account", "shared") if "<whose>" in route else ("",):
            plain = re.sub(r"\(\?P(<\w+>)[^)]*\)", r"\1", route).replace("<whose>", whose)
            yield from ((method, re.sub(r"<(?:\w+:)?(\w+)>", r"{\1}", plain)) for method in ("GET", "POST"))
    for route, operations in api.get_openapi_schema()["paths"].items():
        yield from ((method.upper(), route) for method in operations)


def rule_for(method, route):
    return RULES.get(f"{method}:{route}") or RULES.get(route) or (ONLY_STAFF if route.startswith("/admin/") else None)


def without_a_rule():
    return {route for method, route in routes() if not rule_for(method, route)}


class Site:
    def __init__(self, owner, member, staff):
        self.people = {OWNER: owner, MEMBER: member, STAFF: staff, OTHER: Person("other")}
        self._browser = Client()
        labs.group("lab", owner, member)
        owner.submit(name=PRIVATE)
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w") as project:
            project.writestr("train.py", f"print('{SHARED}')\n")
        self._make("secrets", name=PRIVATE.upper(), value="not a real one")
        code = {"script": upload("project.zip", archive.getvalue()), "files": upload("notes.txt", SHARED)}
        shared = {"name": SHARED, "group": "lab", "secrets": PRIVATE.upper(), "grid": "--lr 1 2", **code}
        sweep = self._make("sweeps", cluster="practice-slurm", **shared)
        job = Job.objects.get(pk=sweep["jobs"][0])
        print_to_log(job, SHARED.encode())
        add_artifact(job, SHARED.encode())
        add_artifact(job, SHARED.encode(), "checkpoint-1.tar", "checkpoint")
        Examination.objects.create(job=job, report=SHARED)
        with locked(job.pk) as row:
            series.append(row, {"loss": [(1, 0.5)]})
        environment = self._make("environments", cluster="practice-slurm", kind="venv", source=f"/opt/{PRIVATE}")
        self._make("datasets", name=PRIVATE, filename="data.bin", size=10)
        mailbox = self._make("notifications/destinations", kind="email", address=f"{PRIVATE}@example.invalid")
        site = Cluster.objects.create(name="site", scheduler="slurm", host="127.0.0.1", port=1)
        site.accounts.create(username="shared", work_root="jobs")
        site.accounts.create(owner=owner.user, username=PRIVATE, work_root="jobs")
        self._names = {"jobs": "checkpoint-1.tar", "groups": "lab", "clusters": "site"}
        self._names |= {"secrets": PRIVATE.upper(), "datasets": PRIVATE}
        self._values = {
            "job_id": job.pk,
            "input_id": job.inputs.first().pk,
            "sweep_id": sweep["id"],
            "environment_id": environment["id"],
            "destination_id": mailbox["id"],
            "token_id": self._make("tokens", name=PRIVATE)["id"],
            "secret": signin.new_link(Person("newcomer").user).rpartition("/")[2],
        }
        for person in self.people.values():
            person.get("me")  # a token's first use is written down

    def _make(self, route, **fields):
        response = self.people[OWNER].api.post(f"/api/v1/{route}", fields)
        assert response.status_code == 201, response.content
        return response.json()

    def address(self, route):
        part = route.removeprefix("/api/v1").split("/")[1]
        if part == "admin":
            return re.sub(r"\{\w+\}", "1", route.replace("{app_label}", "jobs"))
        address = route.format(name=self._names.get(part), **self._values)
        return address + f"?jobs={self._values['job_id']}" * (part == "compare")

    def ask(self, role, method, route):
        """The answer, and the tables in which it changed or removed a row. All that is then undone."""
        client = self._browser  # making one takes longer than most requests
        client.cookies = SimpleCookie()
        if role != STRANGER and route.startswith("/api/") and f"{method}:{route}" in RULES:
            client = self.people[role].api
        elif role != STRANGER:
            client.cookies.load({name: each.value for name, each in self.people[role].browser.cookies.items()})
        with transaction.atomic():
            with CaptureQueriesContext(connection) as queries:
                response = client.generic(method, self.address(route))
            body = b"".join(response).decode(errors="replace")
            writes = " ".join(each["sql"] for each in queries if each["sql"].startswith(("UPDATE", "DELETE")))
            written = [model for model in apps.get_models() if f'"{model._meta.db_table}"' in writes]
            after = {model: list(model._base_manager.values()) for model in written}
            transaction.set_rollback(True)
        changed = {
            model.__name__ for model in written if any(row not in after[model] for row in model._base_manager.values())
        }
        return response, body, changed


def is_refusal(response):
    to_sign_in = response.status_code == 302 and re.match(r"/(sign-in|admin/login/)\?next=", response.url)
    return response.status_code in (401, 403, 404) or bool(to_sign_in)


def faults(site, role, method, route):
    rule = rule_for(method, route)
    response, body, changed = site.ask(role, method, route)
    if response.status_code != 405 and is_refusal(response) == (role in rule.allowed):
        yield f"gets {response.status_code}"
    if changed - {"Session", "SignInLink", "User"} and role not in rule.changers:
        yield f"changes {changed}"
    for word in UNSEEN[role]:
        if word in body.lower() and word not in site.address(route).lower():
            yield f"reads {word}"
    yield from headers.faults(route, response, body)


def test_every_route_keeps_to_its_rule(alice, bob, staff):
    assert without_a_rule() == set()
    site = Site(alice, bob, staff)
    found = [
        f"{method} {route}: the {role} {fault}"
        for method, route in routes()
        # The admin site's own tests open its pages as staff.
        for role in ((STRANGER, OTHER, MEMBER) if route.startswith("/admin/") else ROLES)
        for fault in faults(site, role, method, route)
    ]
    assert not found, "\n".join(found)


def test_no_rule_is_left_of_a_route_that_is_gone():
    assert RULES.keys() - {key for method, route in routes() for key in (route, f"{method}:{route}")} == set()


def test_a_new_route_has_no_rule(monkeypatch):
    monkeypatch.setattr(get_resolver(), "url_patterns", [*urls.urlpatterns, path("jobs/<int:job_id>/new", print)])
    assert without_a_rule() == {"/jobs/{job_id}/new"}
