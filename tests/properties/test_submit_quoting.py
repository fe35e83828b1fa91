"""What passes its check enters a submit file as one value, which the scheduler's own parser reads back."""

import contextlib
import dataclasses
import os
import re
import shlex

import classad2
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from gpuportal.schedulers import avoiding, expressions, flags, gpu_models, places
from gpuportal.schedulers.htcondor import submit_file as htcondor
from gpuportal.schedulers.importing import directives
from gpuportal.schedulers.importing.reading import Reading
from gpuportal.schedulers.site_options import SiteOptions, check_option
from gpuportal.schedulers.slurm import hostlists
from gpuportal.schedulers.slurm import submit_file as slurm
from gpuportal.schedulers.values import Request
from tests.properties.inputs import any_texts, joined, mutated

PLAIN = Request("ab", "jobs/1", 1, 1, 512, 0, 10)
OPTIONS = {
    "slurm_account": "lab.a",
    "qos": "high",
    "constraint": "[a100*2&(b|c)]",
    "reservation": "a,b",
    "exclude": "gpu1,gpu[03-05,9]",
}

_leaves = st.sampled_from(
    [
        *("Memory", "TARGET.Machine", "MY.a.b", "true", "undefined", "error", "parent", "is", "a.is", "a.true"),
        *("1", "0", "007", "09", "1.", ".5", "1.5e3", "1e999", "9" * 30, '"a"', '""', '"a$"', '"#(,)"', '"\'"'),
    ]
)
_operators = st.sampled_from(["&&", "||", "==", "=?=", "=!=", "<", "+", "-", "/", "*", "%", "?:", " is ", " isnt "])
_expressions = st.recursive(
    _leaves,
    lambda inner: st.one_of(
        st.builds("{}{}{}".format, inner, _operators, inner),
        st.builds("{} ? {} : {}".format, inner, inner, inner),
        st.builds(str.format, st.sampled_from(["({})", "!{}", "-{}", "{{{}, 1}}", "f({})", "true({})", " {} "]), inner),
    ),
    max_leaves=5,
)
requirements = _expressions | mutated(['regexp("^a$", Machine) && (Memory >= 1.5 || !b)'], most=2)


@pytest.fixture(scope="module")
def submit():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDOR_CONFIG", "ONLY_ENV")
        import htcondor2
    return htcondor2.Submit


def passes(check, *values):
    with contextlib.suppress(ValueError):
        check(*values)
        return True
    return False


@given(requirements)
@example("Memory > 1.")
@example("Memory > 007")
@example("a.is")
@example("true(1)")
def test_a_requirement_that_passes_is_one_classad_expression(submit, text):
    assume(passes(expressions.check, text))

    read = submit(htcondor.render(dataclasses.replace(PLAIN, site=SiteOptions(requirements=text))))

    assert set(read) == {*submit(htcondor.render(PLAIN)), "requirements"}
    assert read.expand("requirements") == text.strip()
    assert list(classad2.ClassAd(f"[only = ({text})]")) == ["only"]


def test_a_number_that_htcondor_would_read_as_zero_is_refused():
    assert classad2.ExprTree(str(2**63)).eval() == 0
    with pytest.raises(ValueError, match="at most 18 digits"):
        expressions.check(f"Memory < {2**63}")


@given(st.booleans() | st.integers(-(2**65), 2**65) | joined([*"a0 .,:/@+=-_"]) | any_texts)
@example(2**63)
def test_a_flags_value_reaches_the_jobs_ad(submit, value):
    assume(passes(flags.check_flags, {"+Flag": value}))

    read = submit(htcondor.render(dataclasses.replace(PLAIN, flags={"+Flag": value})))

    assert classad2.ExprTree(read.expand("MY.Flag")).eval() == value


@given(st.lists(mutated(["~/data/a.tar", "/a/b", "https://host.example/a?b=c&d", "osdf:///a/b"], most=2), max_size=6))
def test_each_place_is_one_of_the_files_to_transfer(submit, candidates):
    kept = [places.tidy(place) for place in candidates if passes(places.tidy, place)]

    listed = submit(htcondor.render(dataclasses.replace(PLAIN, transfers=tuple(kept)))).expand("transfer_input_files")

    assert re.split(r",\s*", listed)[6:] == [re.sub("^~(?=/)", os.environ["HOME"], place) for place in kept]


_models = joined(["A100", "a10", "0", " ", "-", ".", "+", "_", "Ti"], 4)


@given(_models, _models, _models)
@example("_", "", "")
def test_htcondor_and_the_portal_agree_on_which_gpu_is_a_model(wanted, before, after):
    assume(passes(check_option, "gpu_model", wanted))
    name = f"NVIDIA {before}{wanted}{after}"

    matches = classad2.ExprTree(htcondor.required_gpus(SiteOptions(gpu_model=wanted)))

    assert matches.eval(classad2.ClassAd({"DeviceName": name})) is gpu_models.is_model(wanted, name)


@given(
    st.sampled_from(["", "true", "false || true", "(false) || (true)", '(")" == "(") || (true)']),
    st.lists(st.lists(st.sampled_from(["n1", "n2.a", "n-3", "n1,n4", 'n"5', "n 6"]), max_size=2), max_size=4),
)
def test_an_avoided_node_is_shut_out_and_no_other(own, rounds):
    site, avoided = SiteOptions(requirements=own), set()
    for nodes in rounds:
        for scheduler in ("htcondor", "slurm"):
            change = avoiding.avoid(scheduler, site, nodes)
            site, avoided = dataclasses.replace(site, **change), avoided | {*(nodes if change else ())}

    assert hostlists.expand(site.exclude) == avoided
    for node in ("n1", "n2.a", "n-3", "n4"):
        matches = classad2.ExprTree(site.requirements or "true")
        assert matches.eval(classad2.ClassAd(), classad2.ClassAd({"Machine": node})) is (node not in avoided)


@given(st.fixed_dictionaries({name: mutated([sample], most=2) for name, sample in OPTIONS.items()}))
def test_a_site_option_is_one_word_of_one_sbatch_line(options):
    """sbatch needs a controller. tests/schedulers shows that the importer splits these lines as it does."""
    kept = {name: value for name, value in options.items() if passes(check_option, name, value, "slurm")}

    lines = slurm.render(dataclasses.replace(PLAIN, site=SiteOptions(**kept))).split("\n")

    found = {name: option.value for name, option in directives.read(Reading(lines)).items()}
    plain = {name: option.value for name, option in directives.read(Reading(slurm.render(PLAIN).split("\n"))).items()}
    assert found == plain | {name.removeprefix("slurm_"): value for name, value in kept.items()}
    assert all(shlex.split(value, comments=True) == [value] for value in kept.values())
