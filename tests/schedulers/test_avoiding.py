import classad2
import pytest

from gpuportal.schedulers.avoiding import avoid
from gpuportal.schedulers.site_options import SiteOptions


def test_slurm_gets_only_the_nodes_that_it_lacks():
    assert avoid("slurm", SiteOptions(), ["n1", "n1"]) == {"exclude": "n1"}
    assert avoid("slurm", SiteOptions(exclude="g[01-03]"), ["g02", "g2"]) == {"exclude": "g[01-03],g2"}


@pytest.mark.parametrize(
    "own", ["", "HasA || HasB", "(HasA) || (HasB)", '(HasA) || (HasB) && !stringListIMember(TARGET.Machine, "z")']
)
def test_htcondor_keeps_the_users_requirements_and_earlier_nodes(own):
    requirements = own
    for number in range(40):
        requirements = avoid("htcondor", SiteOptions(requirements=requirements), [f"e{number}.edu"])["requirements"]

    def matches(machine, has):
        slot = classad2.parseOne(f'Machine = "{machine}"\nHasA = {has}\nHasB = false\n', classad2.ParserType.Old)
        return classad2.ExprTree(requirements).eval(classad2.ClassAd(), slot)

    assert [matches(name, True) for name in ("E0.edu", "e39.edu", "e40.edu")] == [False, False, True]
    assert matches("e40.edu", False) == (not own)


@pytest.mark.parametrize("scheduler", ["slurm", "htcondor"])
@pytest.mark.parametrize("nodes", [[], [""], ["n1", 'a"b'], ["n1, n2"], ["$(x)"], ["n1\n"], ["n" * 1001]])
def test_a_name_that_cannot_be_used_gives_no_change(scheduler, nodes):
    assert avoid(scheduler, SiteOptions(), nodes) == {}
