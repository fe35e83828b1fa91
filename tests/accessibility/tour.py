"""Every page, in the states worth a look. A new page needs a `Visit` here, or a line in `NO_PAGES`.

CI makes only a route's first visit in `FILLED`, or else its first in `EMPTY`.
"""

from collections.abc import Callable
from typing import NamedTuple

from django.template.loader import render_to_string
from playwright.sync_api import expect

from portal.campus.failures import Stale

# A route that takes only POST, or answers with a file or a fragment, is known by its answer and needs no line.
NO_PAGES = {
    "/": "leads to the jobs",
    "/api/": "refuses in JSON",
    "/healthz": "answers in JSON",
}


class Visit(NamedTuple):
    """`shows` is a selector that proves the state, and axe passes over those in `left_out`."""

    name: str
    who: str | None
    path: str
    shows: str
    act: Callable | None = None
    left_out: tuple = ()


def send(button, **fields):
    def act(page):
        for name, value in fields.items():
            page.locator(f"main [name={name}]:visible").last.fill(value)
        with page.expect_navigation():
            page.get_by_role("button", name=button, exact=True).last.click()

    return act


def choose(page, label, name, text):
    file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
    page.get_by_label(label, exact=True).set_input_files(file)


def fill_job_form(page):
    choose(page, "Bring your submit file", "job.sbatch", "#!/bin/bash\n#SBATCH --gpus=1\n#SBATCH --mail-user=me\n")
    expect(page.locator("#preview")).to_contain_text("#SBATCH")
    choose(page, "Script", "train.py", "print('no loop')\n")
    page.get_by_label("Grid").fill("--lr 0.1 0.01")
    expect(page.locator("#sweep-preview pre")).to_be_visible()


def open_account_menu(page):
    page.get_by_role("button", name="your account").click()


def open_main_menu(page):
    if (button := page.get_by_role("button", name="Menu")).is_visible():
        button.click()


def act_on_no_job(page):
    page.get_by_text("Act on any job").click()
    send("Pause the job", job="999", reason="Idle")(page)


def send_without_token(page):
    page.context.clear_cookies()
    send("Sign in", username="alice", password="wrong")(page)


def show(template, **context):
    """For a page that only a broken portal gives, or a campus's provider leads to."""

    def act(page):
        body = render_to_string(template, {"csrf_token": "none", **context})
        page.route("**/shown", lambda route: route.fulfill(content_type="text/html", body=body))
        page.goto("/shown")
        page.unroute("**/shown")  # routing turns the cache off

    return act


VISITOR = {"visitor": {"name": "alice", "subject": "1"}, "name": "alice-2"}
COVERED = ("main",)  # by an open menu
EMPTY = [
    Visit("sign-in", None, "/sign-in", "#id_password"),
    Visit("sign-in-refused", None, "/sign-in", ".errorlist", send("Sign in", username="alice", password="wrong")),
    Visit("form-expired", None, "/sign-in", "h1:text('expired')", send_without_token),
    Visit("link-spent", None, "/sign-in/spent", "h1:text('no longer')"),
    Visit("server-error", None, "/sign-in", "h1:text('could not answer')", show("500.html")),
    Visit("too-large", None, "/sign-in", "h1", show("413.html")),
    Visit("too-many", None, "/sign-in", "h1", show("429.html")),
    Visit("campus", None, "/campus/sign-in", "a.primary", show("registration/login.html", campus={"title": "NetID"})),
    Visit("campus-name", None, "/campus/confirm", "button", show("registration/campus_name.html", **VISITOR)),
    Visit("campus-link", None, "/campus/link", "button", show("registration/campus_link.html", **VISITOR)),
    Visit("denied", None, "/campus/callback", ".button", show("registration/campus_failure.html", failure=Stale())),
    Visit("not-found", "alice", "/jobs/999", "h1:text('Not found')"),
    Visit("not-allowed", "alice", "/clusters/add", "h1:text('Not allowed')"),
    Visit("no-jobs", "alice", "/jobs", ".empty a"),
    Visit("no-sweeps", "alice", "/sweeps", ".empty a"),
    Visit("no-comparison", "alice", "/compare", ".empty a"),
    Visit("no-environments", "alice", "/environments", ".empty a"),
    Visit("no-datasets", "alice", "/datasets", ".empty p"),
    Visit("no-secrets", "alice", "/secrets", ".empty p"),
    Visit("no-clusters", "alice", "/clusters", ".empty p"),
    Visit("no-groups", "alice", "/groups", ".empty p"),
    Visit("no-hours", "alice", "/usage/history", ".empty a"),
    Visit("no-tokens", "alice", "/tokens", ".empty p"),
    Visit("no-notifications", "alice", "/notifications", ".empty p"),
    Visit(
        "password-refused",
        "alice",
        "/password",
        ".errorlist",
        send("Save password", new_password1="a", new_password2="b"),
    ),
    Visit("account-menu", "staff", "/clusters", "#account-menu", open_account_menu, COVERED),
    Visit("main-menu", "staff", "/groups", "main", open_main_menu, COVERED),
    Visit("no-counts", "staff", "/usage", "#no-occupancy"),
    Visit("no-attention", "staff", "/usage/attention", ".empty"),
    Visit("no-audit", "staff", "/usage/audit", ".empty a"),
    Visit("presets", "staff", "/clusters/add", "main li a"),
    Visit("preset-refused", "staff", "/clusters/add?preset=slurm", ".errorlist", send("Add cluster")),
    Visit("api-reference", None, "/api/v1/docs", ".opblock", left_out=(".swagger-ui",)),  # not our markup
]

STATES = ("waiting", "submitting", "queued", "held", "paused", "syncing", "failed", "cancelled")
FILLED = [
    Visit("jobs", "alice", "/jobs", "table.jobs"),
    Visit("job-running", "alice", "/jobs/{running}", "main:has(h1 .running):has(#charts canvas) #gauges canvas"),
    Visit("job-succeeded", "alice", "/jobs/{succeeded}", "main:has(h1 .succeeded) #charts canvas"),
    *(Visit(f"job-{state}", "alice", f"/jobs/{{{state}}}", f"h1 .{state}") for state in STATES),
    Visit("job-trial", "alice", "/jobs/{trial}", "#trial"),
    Visit("job-shared", "bob", "/jobs/{running}", "#gauges canvas"),
    Visit("files", "alice", "/jobs/{running}/files", "#files table"),
    Visit("no-files", "alice", "/jobs/{queued}/files", "#files .empty"),
    Visit("new-job", "alice", "/jobs/new?sweep", "#forecast .note", fill_job_form),
    Visit("new-job-refused", "alice", "/jobs/new", "[role=alert]", send("Submit job", gpus="many")),
    Visit("job-again", "alice", "/jobs/{succeeded}/again", ".kept"),
    Visit("job-resume", "alice", "/jobs/{held}/resume", "h1:text('Resume')"),
    Visit("sweeps", "alice", "/sweeps", "#sweeps table"),
    Visit("sweep", "alice", "/sweeps/{sweep}", "#charts canvas"),
    Visit("sweep-as-staff", "staff", "/sweeps/{sweep}", "#stop"),
    Visit("comparison", "alice", "/compare?jobs={running},{succeeded}", "#charts canvas"),
    Visit("environments", "alice", "/environments", "table"),
    *(
        Visit(f"environment-{state}", "alice", f"/environments/{{{state}_environment}}", f"h1 :text('{state}')")
        for state in ("preparing", "ready", "failed")
    ),
    Visit("environment-again", "alice", "/environments/{failed_environment}/again", "#kind-venv:checked"),
    Visit("environment-refused", "alice", "/environments/new", ".errorlist", send("Save environment")),
    Visit("datasets", "alice", "/datasets", "table.datasets"),
    Visit("secret-refused", "alice", "/secrets", ".errorlist", send("Save secret", name="no good")),
    Visit("token-made", "alice", "/tokens", "#secret", send("Make token", name="desktop")),
    Visit("token-refused", "alice", "/tokens", ".errorlist", send("Make token")),
    Visit("webhook-refused", "alice", "/notifications", ".errorlist", send("Add webhook", address="no address")),
    Visit("clusters", "alice", "/clusters", ".cluster"),
    Visit("account-refused", "bob", "/clusters/keyed/account", ".errorlist", send("Save", username="")),
    Visit("account-keyed", "alice", "/clusters/keyed/account", "#public-key"),
    Visit("account-asking", "alice", "/clusters/asking/account", ".question"),
    Visit("account-changed", "alice", "/clusters/changed/account", "#fingerprint"),
    Visit("account-connected", "alice", "/clusters/connected/account", ".results"),
    Visit("account-shared", "staff", "/clusters/connected/shared", "#live"),
    Visit("groups", "alice", "/groups", ".meters progress"),
    Visit("group", "alice", "/groups/vision", ".members"),
    Visit("hours", "staff", "/usage/history", "#lines canvas"),
    Visit("usage", "staff", "/usage", "#occupancy canvas"),
    Visit("attention", "staff", "/usage/attention", "[role=alert]", act_on_no_job),
    Visit("audit", "staff", "/usage/audit", "table.audit"),
]

# The admin site's templates are Django's. Ours are the forms' fields, labels and help.
DJANGOS = (".breadcrumbs", "#nav-sidebar", ".select2", ".tabular")
MODELS = ("clusters/cluster", "clusters/pool", "jobs/group", "jobs/quota", "jobs/allowedhost")
ADMIN = [
    Visit(f"admin-{model.partition('/')[2]}", "staff", f"/admin/{model}/add/", ".submit-row", left_out=DJANGOS)
    for model in MODELS
]
