"""The job form, which the page and the API share. An empty field means its default."""

import math
from collections.abc import Iterator
from typing import Any, cast

from django import forms
from django.contrib.auth.base_user import AbstractBaseUser
from django.core.exceptions import ValidationError
from django.utils.datastructures import MultiValueDict

from clusters import access
from clusters.models import Account, Cluster, Pool
from jobs import trials
from jobs.datasets import choosing as datasets
from jobs.environments import choosing as environments
from jobs.groups import sharing
from jobs.intake import arguments, budgets, entries, origins, patterns, placement, spanning, variables, wishes
from jobs.intake.attachments import Attachments
from jobs.intake.draft import Draft, Saving
from jobs.intake.uploads import TOO_LARGE, Upload
from jobs.models import Group, Job
from jobs.quotas import refusing
from jobs.secrets import choosing as secrets

DEFAULTS = {"nodes": 1, "gpus": 1, "cpus": 1, "memory_mb": 2048, "disk_mb": 2048, "minutes": None}
KEEP_CHECKPOINTS = 5
_YES = ("true", "1", "on")


def _count(label: str, least: int, most: int) -> forms.IntegerField:
    messages = {
        "invalid": f"{label} must be a whole number, with no unit.",
        "min_value": f"{label} must be at least {least}.",
        "max_value": f"{label} can be at most {most:,}.",
    }
    # A browser's number field would silently turn "16GB" into 16.
    widget = forms.TextInput({"inputmode": "numeric"})
    return forms.IntegerField(
        label=label, min_value=least, max_value=most, required=False, error_messages=messages, widget=widget
    )


def _text(label: str, longest: int, **options: Any) -> forms.CharField:
    messages = {
        "max_length": f"{label}: at most {longest:,} characters.",
        "null_characters_not_allowed": f"{label}: a null character cannot be passed on.",
    }
    return forms.CharField(label=label, max_length=longest, required=False, error_messages=messages, **options)


def _option(name: str, suggested: bool = False) -> forms.CharField:
    attributes = {"spellcheck": "false", "autocomplete": "off", **({"list": f"{name}-offers"} if suggested else {})}
    return _text(wishes.LABELS[name], 1000, widget=forms.TextInput(attributes))


class _Names(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        return True  # they depend on the cluster


class JobForm(forms.Form):
    # Attachments reads the files. These two only carry its errors.
    script = forms.Field(required=False)
    files = forms.Field(required=False)  # type: ignore[assignment]
    name = _text("Name", 255)
    arguments = _text(
        "Arguments", arguments.LONGEST, strip=False, widget=forms.Textarea({"rows": 2, "spellcheck": "false"})
    )
    entry = _text("Entry point", entries.LONGEST, widget=forms.TextInput({"spellcheck": "false"}))
    variables = _text(
        "Environment variables", variables.LONGEST, widget=forms.Textarea({"rows": 2, "spellcheck": "false"})
    )
    git_url = _text("Git repository", 900, widget=forms.TextInput({"spellcheck": "false"}))
    git_commit = _text("Commit", 200, widget=forms.TextInput({"spellcheck": "false"}))
    git_secret = _text("Token", 200)
    datasets = _Names(required=False)
    secrets = _Names(required=False)
    trial = _text("Trial run", 5)
    cluster = _text("Cluster", 200)
    environment = _text("Environment", 200)
    pools = _Names(required=False)
    job_length = _text("Job length", 200)
    nodes = _count("Nodes", 1, 1024)
    gpus = _count("GPUs", 0, 1024)
    cpus = _count("CPUs", 1, 16384)
    memory_mb = _count("Memory (MB)", 1, 10**8)
    disk_mb = _count("Disk (MB)", 1, 10**9)
    minutes = _count("Time limit (minutes)", 1, 366 * 1440)
    memory_budget = _text("GPU memory budget", 100)
    gpu_model = _option("gpu_model", suggested=True)
    gpu_memory_mb = _count(wishes.LABELS["gpu_memory_mb"], 1, 10**7)
    gpu_capability = _option("gpu_capability")
    requirements = _option("requirements")
    slurm_account = _option("slurm_account", suggested=True)
    qos = _option("qos", suggested=True)
    constraint = _option("constraint", suggested=True)
    reservation = _option("reservation", suggested=True)
    exclude = _option("exclude")
    exclusive = _text(wishes.LABELS["exclusive"], 5)
    checkpoint_epochs = _count("Epochs between checkpoints", 1, 10**9)
    checkpoint_minutes = forms.FloatField(
        label="Minutes between checkpoints",
        widget=forms.TextInput({"inputmode": "decimal"}),
        required=False,
        error_messages={"invalid": "Minutes between checkpoints must be a number."},
    )
    # Two at least, so that a damaged one has another to fall back to.
    keep_checkpoints = _count("Checkpoints to keep", 2, 10**6)
    sync_checkpoints = forms.ChoiceField(
        label="Checkpoints to bring back",
        choices=Job.Sync.choices,
        required=False,
        error_messages={"invalid_choice": f"Checkpoints to bring back: choose {' or '.join(Job.Sync.values)}."},
    )
    outputs = _text("Files to bring back", 8000, widget=forms.TextInput({"spellcheck": "false"}))
    start_from = _text("Start from", 150)
    group = _text("Share with", 200)

    draft: Draft

    def __init__(
        self,
        user: AbstractBaseUser,
        data: MultiValueDict[str, str],
        files: MultiValueDict[str, Any] | None = None,
        *,
        script_needed: bool = True,
        pool_needed: bool = False,
    ) -> None:
        super().__init__(data, label_suffix="")
        self.user = user
        self.accounts = access.accounts_of(user)
        self.attachments = Attachments(user.pk, data, files or MultiValueDict())
        self._script_needed = script_needed
        self._pool_needed = pool_needed

    @property
    def too_large(self) -> bool:
        return any(self.has_error(field, TOO_LARGE) for field in ("script", "files", "entry"))

    @property
    def problems(self) -> str:
        return " ".join(str(text) for texts in self.errors.values() for text in texts)

    @property
    def is_exclusive(self) -> bool:
        return str(self["exclusive"].value()).lower() in _YES

    def clean_arguments(self) -> list[str]:
        return arguments.split(self.cleaned_data["arguments"])

    def clean_variables(self) -> dict[str, str]:
        return variables.read(cast(MultiValueDict[str, str], self.data).getlist("variables"))

    def clean_memory_budget(self) -> str:
        return budgets.read(self.cleaned_data["memory_budget"])

    def clean_exclusive(self) -> bool:
        return self._is_on("exclusive")

    def clean_trial(self) -> bool:
        return self._is_on("trial")

    def _is_on(self, name: str) -> bool:
        value: str = self.cleaned_data[name].lower()
        if value not in ("", "false", "0", *_YES):
            raise ValidationError(f"{self.fields[name].label}: send true or false.")
        return value in _YES

    def clean_secrets(self) -> list[str]:
        return secrets.choose(self.user, self.cleaned_data["secrets"])

    def clean_git_secret(self) -> list[str]:
        return secrets.choose(self.user, [self.cleaned_data["git_secret"]])

    def clean_outputs(self) -> list[str]:
        return patterns.split(cast(MultiValueDict[str, str], self.data).getlist("outputs"))

    def clean_start_from(self) -> origins.Origin | None:
        text = self.cleaned_data["start_from"]
        return origins.resolve(self.user, text) if text else None

    def clean_group(self) -> Group | None:
        return sharing.choose(self.user.pk, self.cleaned_data["group"])

    def clean_cluster(self) -> Account:
        name = self.cleaned_data["cluster"]
        if account := self.accounts.get(name):
            return account
        if stopped := Cluster.objects.filter(name=name).exclude(unavailable="").first():
            raise ValidationError(f"The cluster {name} is not running. {stopped.unavailable}")
        if not self.accounts:
            raise ValidationError("No cluster is open to you. Connect your account under Clusters, or ask the staff.")
        problem = f"No cluster “{name}” is open to you. " if name else ""
        raise ValidationError(f"{problem}Choose a cluster: {', '.join(self.accounts)}.")

    def clean_checkpoint_minutes(self) -> float | None:
        minutes: float | None = self.cleaned_data["checkpoint_minutes"]
        if minutes is not None and not 0 < minutes <= 366 * 1440:
            raise ValidationError("Minutes between checkpoints must be more than 0, and at most a year's.")
        return minutes

    def clean(self) -> None:
        self.attachments.check(self._script_needed)
        code = self.attachments.code
        for field, error in self.attachments.errors:
            self.add_error(field, error)
        if (account := self.cleaned_data.get("cluster")) is None:
            return
        environment, pools = self._environment(account), self._pools(account.cluster)
        if not pools or self.errors.keys() & {*DEFAULTS, "job_length", "datasets"}:
            return
        resources = self._resources(code.files if code else self.attachments.files)
        placed = placement.place(pools, resources, self.cleaned_data["job_length"])
        refusing.check_gpus(self.user.pk, resources.gpus, 1 if self.cleaned_data.get("trial") else resources.nodes)
        sent = environments.file_of(environment)
        data = datasets.choose(self.user, account, self.cleaned_data["datasets"], resources.disk_mb, code, sent)
        wished = wishes.weigh(self.cleaned_data, account, pools, placed.partitions, resources.gpus)
        if self.errors or environment is None:
            return
        given = self.cleaned_data
        saving, about_saving = self._saving(pools, resources)
        self.draft = Draft(
            owner_id=self.user.pk,
            name=given["name"],
            code=code,
            arguments=given["arguments"],
            variables=given["variables"],
            secrets=given["secrets"],
            data=data,
            trial=trials.plan(pools, resources) if given["trial"] else None,
            origin=given["start_from"],
            account=account,
            environment=environment,
            pools=pools,
            resources=resources,
            memory_budget=given["memory_budget"],
            placement=placed,
            wishes=wished,
            saving=saving,
            group=given["group"],
            warnings=[
                *((*code.warnings, *spanning.warnings(code, resources.nodes)) if code else ()),
                *(*placed.warnings, *wished.warnings, *about_saving, *data.warnings),
                *environments.warnings(environment),
                *budgets.warnings(given["memory_budget"], code),
                *variables.warnings(given["variables"]),
                *secrets.warnings(account, given["secrets"], given["git_secret"], given["variables"]),
                *_about_units(resources.memory_mb, wished.asked.gpu_memory_mb),
            ],
        )

    def _saving(self, pools: list[Pool], resources: placement.Resources) -> tuple[Saving, list[str]]:
        epochs, asked = self.cleaned_data["checkpoint_epochs"], self.cleaned_data["checkpoint_minutes"]
        minutes, warnings = placement.fit_interval(pools, asked)
        if not epochs and asked and minutes and resources.minutes and minutes >= resources.minutes:
            warnings.append("The time limit comes before the first checkpoint is due. Shorten the interval.")
        saving = Saving(
            checkpoint_epochs=epochs or (None if asked else 1),
            checkpoint_minutes=minutes,
            overridden={} if minutes == asked else {"checkpoint_minutes": asked},
            keep_checkpoints=self.cleaned_data["keep_checkpoints"] or KEEP_CHECKPOINTS,
            sync_checkpoints=self.cleaned_data["sync_checkpoints"] or Job.Sync.EVERY,
            outputs=self.cleaned_data["outputs"],
        )
        return saving, warnings

    def _environment(self, account: Account) -> environments.AnyEnvironment | None:
        try:
            return environments.choose(self.user.pk, account, self.cleaned_data.get("environment", ""))
        except ValidationError as error:
            self.add_error("environment", error)
            return None

    def _pools(self, cluster: Cluster) -> list[Pool]:
        offered = {pool.name: pool for pool in cluster.pools.filter(enabled=True).prefetch_related("lengths")}
        names = [name.strip() for name in self.cleaned_data.get("pools", []) if name.strip()]
        if not names and self._pool_needed:
            self.add_error("pools", "Choose at least one pool.")
            return []
        if unknown := [name for name in names if name not in offered]:
            self.add_error("pools", f"{cluster} has no pool “{unknown[0][:200]}”. It has {', '.join(offered)}.")
            return []
        return [pool for name, pool in offered.items() if name in names] or [next(iter(offered.values()))]

    def _resources(self, files: list[Upload]) -> placement.Resources:
        given = {name: self.cleaned_data[name] for name in DEFAULTS if self.cleaned_data[name] is not None}
        resources = placement.Resources(**{**DEFAULTS, **given})
        # On the node they lie once as they were sent, and once in the script's working folder.
        origin = self.cleaned_data.get("start_from")
        needed = math.ceil(2 * (sum(upload.size for upload in files) + (origin.size if origin else 0)) / 2**20)
        if resources.disk_mb < needed:
            self.add_error("disk_mb", f"The job's files alone need {needed:,} MB of disk. Ask for more.")
        return resources


def _about_units(memory_mb: int, gpu_memory_mb: int | None) -> Iterator[str]:
    if 0 < (gpu_memory_mb or 0) <= 200:
        yield f"Every GPU has {gpu_memory_mb} MB of memory. 1 GB is 1,024 MB."
    if memory_mb <= 500:
        yield f"{memory_mb} MB of memory is too little for most training. 1 GB is 1,024 MB."
