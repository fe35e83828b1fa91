"""Inputs within the limits that a careless reader would work on for minutes or hours. Their test is that they end."""

import json

import pytest
from django.core.exceptions import ValidationError

from gpuportal.schedulers import importing, repositories
from gpuportal.schedulers.environments import recipes
from jobs.comparing import arguments
from jobs.intake import notebooks
from jobs.sweeps import lists

pytestmark = pytest.mark.timeout(60)
MANY = 400_000


def test_a_list_with_a_run_of_carriage_returns():
    assert lists.read("\r" * MANY + "--a 1").rows == [("--a", "1")]


def test_a_list_with_one_huge_word():
    with pytest.raises(ValidationError, match="Item 1 of the list has more than 32,000 characters"):
        lists.read(json.dumps(["a" * 2_000_000]))


def test_a_table_whose_last_columns_are_twins():
    with pytest.raises(ValidationError, match="two columns for --b"):
        lists.read("".join(f"a{number}," for number in range(120_000)) + "b,b\n1,2")


def test_an_environment_file_with_a_run_of_blank_lines():
    assert recipes.read("\n" * MANY + "numpy").pip == "numpy\n"


@pytest.mark.parametrize("run", ["a", " ", "="])
def test_a_requirement_with_a_long_run(run):
    with pytest.raises(ValueError, match="is not a requirement"):
        recipes.read(f"{'-i' if run == '=' else 'a'}{run * MANY}! !")


def test_an_environment_file_whose_aliases_stand_for_gigabytes():
    with pytest.raises(ValueError, match="too many entries"):
        recipes.read(f"dependencies: [&a {{pip: [{'a' * 20_000}]}}{', *a' * 200_000}]")


def test_a_submit_file_whose_every_condition_expands_thousands_of_macros():
    text = f"request_cpus = 2\ne =\na = {'$(e)' * 7000}\nif 0\n" + "elif $(a)\n" * 10_000 + "endif\nqueue\n"

    assert importing.read("a.sub", text).fields["cpus"].value == 2


def test_a_git_address_of_many_schemes():
    assert repositories.without_credentials("://:1" * MANY) == "://:1" * MANY


def test_a_cell_magic_with_a_run_of_spaces():
    notebook = {"cells": [{"cell_type": "code", "source": f"%%bash -e{' ' * MANY}-x\nls"}]}

    assert b"_nb_script('bash -e " in notebooks.to_script("a.ipynb", json.dumps(notebook).encode()).source


def test_a_sweep_whose_arguments_are_nearly_numbers():
    assert {arguments.number("1" * 30_000 + "x") for _ in range(20)} == {None}
