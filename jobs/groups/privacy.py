"""What the members of a group do not see of a shared job: its secrets, and its owner's accounts on the clusters."""

import copy
import re
from functools import cached_property
from typing import Any

from clusters.models import Account
from jobs import prepared
from jobs.models import Job

HIDDEN = "(hidden)"
NO_CONTACT = "The portal's connection to the cluster has a problem."
_ANY_SECRET = r"(?<=The secret )\w+"  # the timeline also names those that the job no longer has
_WHO_PAYS = ("slurm_account", "qos", "reservation")
_ACCOUNTS = prepared.Query(lambda job: Account.objects.filter(submissions__job=job).order_by())


class Veil:
    """Takes those names out of the portal's and the schedulers' words. It changes nothing for the job's owner."""

    def __init__(self, job: Job, every_account: bool = True) -> None:
        """Without `every_account` it makes no query, and knows only the account that the job has now."""
        self._job = job
        self._every_account = every_account

    def text(self, text: str) -> str:
        return self._pattern.sub(HIDDEN, text) if text and self._job.is_foreign else text

    def job(self) -> Job:
        """A copy to show, never to save."""
        job = self._job
        if not job.is_foreign:
            return job
        shown = copy.copy(job)
        shown.secrets, shown.warnings = [], []
        shown.reason = self.text(job.reason)
        shown.intervention = job.intervention and {**job.intervention, "reason": self.text(job.intervention["reason"])}
        shown.git = job.git and {**job.git, "secret": ""}
        shown.site_options = {name: value for name, value in job.site_options.items() if name not in _WHO_PAYS}
        # An address may be signed, and a path may lie in its owner's home.
        shown.datasets = [{**dataset, "source": dataset["kind"]} for dataset in job.datasets]
        shown.findings = [{**self._within(finding), "remedies": []} for finding in job.findings]
        shown.trial = self._within(job.trial)
        shown.account = Account(pk=job.account_id, cluster=job.cluster, last_contact=job.account.last_contact)
        shown.account.problem = job.account.problem and NO_CONTACT
        return shown

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._within(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._within(each) for each in value]
        return self.text(value) if isinstance(value, str) else value

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        job = self._job
        earlier = _ACCOUNTS.rows(job.pk) if self._every_account else []
        names = {*job.secrets, job.git.get("secret"), *map(job.site_options.get, _WHO_PAYS)}
        names |= {dataset["source"] for dataset in job.datasets if dataset["kind"] != "upload"}
        for account in (job.account, *earlier):
            names |= {account.work_root, account.key_file}
            if account.owner_id:  # a shared account's name is nobody's own
                names |= {account.username, account.jump_username}
        longest_first = map(re.escape, sorted(filter(None, names), key=len, reverse=True))
        return re.compile(rf"(?<!\w)(?:{'|'.join([_ANY_SECRET, *longest_first])})(?!\w)")
