from dataclasses import replace

import pytest

from gpuportal.doctor import waiting_reasons
from gpuportal.doctor.waiting import Counts, Option, Situation, diagnose

ASKED = {"pools": ["gpulab"], "gpus": 2, "memory_mb": 65536, "gpu_model": "H100"}
BUSY = Situation(ASKED, counts=Counts(4, 0))
TOO_BIG = Situation(ASKED, counts=Counts(), options=[Option({"memory_mb": 32768}, Counts(4, 4))])


@pytest.mark.parametrize(
    ("said", "cause", "words", "lasts"),
    [
        ("Priority", "queue-wait", "higher priority", False),
        ("ReqNodeNotAvail, UnavailableNodes:n[1-2]", "queue-wait", "down, drained", False),
        ("ReqNodeNotAvail, Reserved for maintenance", "queue-wait", "maintenance", False),
        ("DependencyNeverSatisfied", "no-match", "did not end", True),
        ("PartitionDown", "invalid-partition", "is down", False),
        ("AccountNotAllowed", "invalid-account", "may not use", True),
        ("QOSMaxWallDurationPerJobLimit", "qos-limit", "on time that its QOS sets for one job", True),
        ("QOSMaxGRESPerUser", "qos-limit", "on GPUs that its QOS sets for your jobs", False),
        ("QOSMaxJobsPerUserLimit", "qos-limit", "on running jobs", False),
        ("AssocMaxSubmitJobLimit", "qos-limit", "on queued jobs that your Slurm account sets for your jobs", False),
        ("AssocGrpBillingMinutes", "qos-limit", "allowance of billing units", False),
        ("AssocGrpGRESRunMinutes", "qos-limit", "all its jobs together", False),
        ("AssociationJobLimit", "qos-limit", "running jobs", False),
        ("MaxCpuPerAccount", "qos-limit", "your account's jobs", False),
        ("QOSMinGRES", "qos-limit", "minimum on GPUs", True),
    ],
)
def test_a_reason_is_put_in_plain_words(said, cause, words, lasts):
    finding = diagnose(replace(BUSY, reason=said), overdue=True)
    assert (finding.cause, finding.fatal) == (cause, False)
    assert words in finding.title
    assert said in finding.evidence
    assert bool(diagnose(replace(BUSY, reason=said), overdue=False)) == lasts


def test_a_reason_that_is_not_known_is_quoted():
    assert waiting_reasons.explain("Tomorrows") is None
    assert "says: Tomorrows." in diagnose(replace(BUSY, reason="Tomorrows"), overdue=True).evidence


def test_an_impossible_request_is_told_at_once_with_the_largest_that_would_match():
    finding = diagnose(TOO_BIG, overdue=False)
    assert finding.title == "No machine matches this job, because of its request for 64 GB of memory."
    assert "The most that would match is 32 GB of memory." in finding.evidence
    assert [remedy.label for remedy in finding.remedies] == ["Resubmit with 32 GB of memory"]


def test_nothing_is_called_impossible_where_machines_are_not_listed_or_slurm_has_found_some():
    assert diagnose(replace(TOO_BIG, unlisted=True), overdue=False) is None
    finding = diagnose(replace(TOO_BIG, unlisted=True), overdue=True)
    assert "may yet take it" in finding.evidence
    assert "will not start" not in finding.advice
    assert diagnose(replace(TOO_BIG, reason="Resources"), overdue=True).cause == "queue-wait"


def test_only_changes_that_gain_are_offered_and_those_that_start_now_come_first():
    options = [
        Option({"gpu_model": ""}, Counts(8, 0)),
        Option({"gpus": 1}, Counts(4, 0)),
        Option({"pools": ["gpulab", "ospool"]}, Counts(4, 0), unlisted=True),
        Option({"pools": ["gpulab", "backfill"]}, Counts(6, 2), "Evicted when the owners return."),
    ]
    finding = diagnose(replace(BUSY, options=options), overdue=True)
    labels = [remedy.label.removeprefix("Resubmit ") for remedy in finding.remedies]
    assert labels == ["with backfill as well", "without the GPU model", "with ospool as well"]
    assert "With backfill as well, 6 GPUs match it and 2 are free for it (Evicted when" in finding.evidence


def test_an_expected_start_that_drifts_changes_no_text():
    early, late = (diagnose(replace(BUSY, start=1798255374 + drift), overdue=True) for drift in (0, 60))
    assert early == late
    assert "2026-12-26 03:30 UTC" in early.evidence
