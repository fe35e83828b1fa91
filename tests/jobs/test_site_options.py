import re

import pytest

from clusters import offers, presets
from clusters.models import Account
from gpuportal.schedulers.slurm import inventory
from jobs.models import Job, Submission

SINFO = """\
mixed*|1-00:00:00|64|500000|gpu:v100:4(S:0-1)|ib,volta
mixed*|1-00:00:00|64|500000|gpu:a100:2,gpu:a100_3g.20gb:4|ib
mixed*|1-00:00:00|64|500000|gpu:nvidia_h100_80gb_hbm3:8|ib
gpu-l40|12:00:00|32|250000|gpu:4|(null)
odd|infinite|32|250000|gpu:mystery:4|(null)
"""


@pytest.fixture
def slurm(alice):
    cluster = presets.every()["slurm"].add("site", "site.invalid")
    account = Account.objects.create(cluster=cluster, owner=alice.user, username="someone")
    offers.store(account, inventory.parse(SINFO, "lab|normal,high\nclass|normal\n", "ReservationName=course Start=1\n"))


def lines(person, pattern, **fields):
    answer = person.send("jobs/preview", **{"cluster": "site", **fields}).json()
    assert "submit_file" in answer, answer
    return re.findall(pattern, answer["submit_file"], re.MULTILINE), answer["warnings"]


@pytest.mark.parametrize(
    ("fields", "partitions", "gres", "warning"),
    [
        ({"gpu_model": "V100"}, "mixed", "gpu:v100:1", ""),
        ({"gpu_model": "a100"}, "mixed", "gpu:a100:1", ""),
        ({"gpu_model": "H100"}, "mixed", "gpu:nvidia_h100_80gb_hbm3:1", "asks for nvidia_h100"),
        ({"gpu_capability": "8"}, "mixed", "gpu:a100:1", "asks for a100."),
        ({"gpu_model": "3g.20gb"}, "mixed", "gpu:a100_3g.20gb:1", "asks for a100_3g.20gb"),
        ({"gpu_memory_mb": 30000}, "mixed", "gpu:a100:1", "asks for a100"),
        ({"gpu_capability": "7"}, "mixed", "gpu:1", ""),
        ({"gpu_capability": "9.0"}, "mixed", "gpu:nvidia_h100_80gb_hbm3:1", "asks for nvidia_h100"),
        ({"gpu_model": "L40", "pools": ["mixed", "gpu-l40"]}, "gpu-l40", "gpu:1", "mixed has no GPU of"),
        ({"gpu_model": "mystery", "pools": ["odd"]}, "odd", "gpu:mystery:1", ""),
    ],
)
def test_slurm_gets_a_type_and_partitions_that_meet_the_request(alice, slurm, fields, partitions, gres, warning):
    found, warnings = lines(alice, r"^#SBATCH --(?:partition|gres)=(.*)", **fields)
    assert found == [partitions, gres]
    assert [warning in text for text in warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"gpu_model": "A10"}, "v100 (16,384 MB, 7.0)"),
        ({"gpu_memory_mb": 1000, "pools": ["odd"]}, "mystery (memory and capability unknown)"),
        ({"gpu_model": "a100", "gpus": 0}, "asks for no GPU"),
        ({"gpu_capability": "sm_80"}, "such as 8.0"),
        ({"qos": "a\n#SBATCH --uid=0"}, "QOS"),
        ({"constraint": "a b"}, "Join features"),
        ({"constraint": "[a|b"}, "Join features"),
        ({"exclude": "/etc/passwd"}, "List nodes"),
        ({"exclusive": "user"}, "true or false"),
        ({"requirements": "true"}, "Slurm has no such option"),
        ({"cluster": "practice-htcondor", "qos": "high"}, "HTCondor has no such option"),
        *(
            ({"cluster": "practice-htcondor", "requirements": text}, message)
            for text, message in {
                "true\nqueue 9": "one line",
                "A == $(B)": "Macros",
                'A == "$ENV(HOME)"': "Close the text",
                "A = 1": "==",
                "A && ": "ends where it needs a name",
                "(A": "needs “)”",
                "A) || (true": "needs an operator",
                "A \\": "cannot be read",
                "A == 'b'": "double quotes",
                "(" * 400 + "1" + ")" * 400: "too deeply",
            }.items()
        ),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_bad_option_is_refused_with_its_cause(alice, slurm, fields, message):
    assert message in alice.refusal(**{"cluster": "site", **fields})


def test_slurm_options_are_sent_shown_and_kept_for_a_rerun(alice, slurm):
    given = {"slurm_account": "lab", "qos": "hihg", "constraint": "[a*2&b]|c", "reservation": "course"}
    job = alice.submit(cluster="site", **given, exclude="n[1-3,7],m2", exclusive="true", gpu_capability="7.0")

    assert (
        "#SBATCH --account=lab\n#SBATCH --qos=hihg\n#SBATCH --constraint=[a*2&b]|c\n#SBATCH --reservation=course\n"
        "#SBATCH --exclude=n[1-3,7],m2\n#SBATCH --exclusive\n"
    ) in job.submissions.get().submit_file
    assert job.warnings == ["QOS: “hihg” is not among yours (high, normal), so Slurm may refuse the job."]
    assert job.submissions.get().request.site.exclude == "n[1-3,7],m2"
    assert "[a*2&amp;b]|c" in alice.page(f"/jobs/{job.pk}")
    assert '<option value="class">' in alice.page(f"/jobs/{job.pk}/again")

    same = alice.api.post(f"/api/v1/jobs/{job.pk}/rerun").json()
    assert Job.objects.get(pk=same["id"]).site_options == job.site_options
    moved = alice.api.post(f"/api/v1/jobs/{job.pk}/rerun", {"cluster": "practice-htcondor"}).json()
    assert (moved["gpu_capability"], moved["qos"], moved["exclusive"]) == ("7.0", "", False)


def test_a_submission_stored_without_site_options_still_gives_its_request(alice):
    submission = alice.submit().submissions.get()
    del submission.options["site"]
    submission.save()
    assert Submission.objects.get().request.site.given() == {}
