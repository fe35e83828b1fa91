"""Grids and lists, as people type and save them."""

import shlex

import pytest
from django.core.exceptions import ValidationError

from jobs.intake.uploads import Upload
from jobs.sweeps import grids, lists, plans


def planned(grid="", listed=None, shared=()):
    return plans.make(list(shared), listed or lists.Listed(), grids.read(grid), 1)


def lines(plan):
    return [shlex.join(words) for words in plan.arguments()]


def of_file(name, data):
    return lists.read_file(Upload.of(name, data.encode() if isinstance(data, str) else data))


@pytest.mark.parametrize(
    ("grid", "expected"),
    [
        ("--lr 0.1 1e-2\r\n\r\n# sizes\r\n-b 8 # it's small", ["--lr 0.1 -b 8", "--lr 1e-2 -b 8"]),
        ("--a 1 2 --b x y", ["--a 1 --b x", "--a 1 --b y", "--a 2 --b x", "--a 2 --b y"]),
        ("--lr 0.1,0.01", ["--lr 0.1", "--lr 0.01"]),
        ("--lr\u00a00.1, 0.01,", ["--lr 0.1", "--lr 0.01"]),
        ("--lr=0.1,0.01", ["--lr=0.1", "--lr=0.01"]),
        ("opt.lr=1,2 +net=a", ["opt.lr=1 +net=a", "opt.lr=2 +net=a"]),
        ("lr = 1, 2", ["lr=1", "lr=2"]),
        ("size=[1, 2],[3]", ["'size=[1, 2]'", "'size=[3]'"]),
        ("--layers 64,64 128,128", ["--layers 64,64", "--layers 128,128"]),
        ("--text 'a, b' '' \"--x\" $HOME", ["--text 'a, b'", "--text ''", "--text --x", "--text '$HOME'"]),
        ("--shift -1 -.5", ["--shift -1", "--shift -.5"]),
        ("--set a=1 a=2", ["--set a=1", "--set a=2"]),
        ("--seed 2..1 \\\n {7..8} '1..2'", ["--seed 2", "--seed 1", "--seed 7", "--seed 8", "--seed 1..2"]),
        ("[--amp]", ["", "--amp"]),
        ('{"lr": [1e-4, 0.10], "net=": "a"}', ["--lr 1e-4 net=a", "--lr 0.10 net=a"]),
        ('{"-v": [true, false, [1, 2]]}', ["-v", "", "-v 1 2"]),
    ],
)
def test_a_grid_gives_every_combination(grid, expected):
    assert lines(planned(grid)) == expected


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        ("--lr 1\nbatch 8 16", "Line 2 of the grid has “batch” where an argument's name should be"),
        ("--amp", "write [--amp]"),
        ("--lr 1\n--lr=2", "has --lr= twice"),
        ("--name 'a b", "never closed"),
        ("size=[1,2", "never closed"),
        ("\u2013lr 1 2", "typographic"),
        ("--fold 01..10", "leading zeros"),
        ('{"lr": []}', "no values"),
        ('{"lr": [1], "lr": [2]}', "twice"),
        ('{"lr": [{"a": 1}]}', "nested"),
        ('{"a b": [1]}', "not an argument's name"),
        ('{"lr": ["\\u0000"]}', "null character"),
        ('{"lr": ["\\ud800"]}', "not valid JSON"),
        ("{'lr': [1]}", "not valid JSON"),
        ("--a 1..77\n--b 1..13", "1,001 jobs (77 \N{MULTIPLICATION SIGN} 13)"),
        ("--seed 0..999999999999999999", "over a trillion"),
        ("\n".join(f"--a{n} 1..99999999" for n in range(900)), "over a trillion"),
        (f"--a {'x' * 20000}\n--b 1 {'y' * 20000}", "may have 32,000"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_or_huge_grid_is_refused_with_its_cause(grid, said):
    with pytest.raises(ValidationError) as refusal:
        planned(grid)
    assert said in refusal.value.message


def test_each_line_of_a_list_gets_the_whole_grid_after_the_shared_arguments():
    plan = planned("--lr 1 2", lists.read("a.yaml # it's first\n\n--big '#1'\na.yaml"), ["--lr", "9"])
    assert lines(plan)[1:3] == ["--lr 9 a.yaml --lr 2", "--lr 9 --big '#1' --lr 1"]
    assert [note[:24] for note in plan.notes] == ["2 of the jobs would repe", "--lr is in Arguments too"]


TABLE = "lr,name\n0.1,café\n0.01,b\n"


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv", TABLE),
        ("a.csv", f"```csv\n{TABLE}```"),
        ("a.txt", TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("a.CSV", TABLE.replace("\n", ",,\r,,,\r").encode("utf-8-sig")),
        ("a.csv", "lr;name\r\n0,1;café\r\n0,01;b".encode("cp1252")),
        ("a.csv", 'sep=,\nMy first sweep,\n"lr", "name"\n"0.1", café \nlr,name\n0.01,b'),
        ("a.csv", '"--lr 0.1 --name café"\n--lr 0.01 --name b\n'),
        ("a.txt", "--lr 0.1 \\\r\n  --name café\r\n\r\n--lr 0.01 --name b\r\n\x1a"),
        ("a.json", '[{"lr": 0.1, "name": "café"}, ["--lr", 0.01, "--name", "b"]]'),
        ("a.jsonl", '{"lr": 0.1, "name": "café"}\n{"lr": 0.01, "name": "b"}'),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(name, data):
    assert of_file(name, data).rows == [("--lr", "0.1", "--name", "café"), ("--lr", "0.01", "--name", "b")]


def test_a_cell_is_one_word_and_an_empty_one_is_left_out():
    rows = of_file("a.csv", "-n,gpus=\na b,\"'0,1'\"\n,2").rows
    assert rows == [("-n", "a b", "gpus=0,1"), ("gpus=2",)]
    assert of_file("a.csv", "lr\n0.1\n0.2").rows == [("--lr", "0.1"), ("--lr", "0.2")]
    assert "0,5 is 0.5" in of_file("a.csv", "a;b\n0,5;1").notes[0]
    assert of_file("a.csv", "a,b\n,MB\n1,2\n3,4").notes == ["Line 2 of the list has “MB” in a column of numbers."]


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("a.csv", "lr,name\n0,1,a", "Line 2 of the list has “a” in column 3"),
        ("a.csv", "lr;n\n1;1,000", "“1,000”"),
        ("a.csv", "lr,n\n#N/A,1", "“#N/A”"),
        ("a.csv", 'lr,n\n1,"a\n2,b\n3,c', "open quote"),
        ("a.csv", "lr,n\n1,2\nTotal,2", "seems no job"),
        ("a.csv", "lr,--lr\n1,2", "two columns"),
        ("a.csv", "lr,n\n", "no rows"),
        ("a.csv", "0.1,32\n0.2,64", "should name the arguments"),
        ("a.csv", "lr,batch size\n0.2,64", "“batch size”"),
        ("a.xlsx", b"PK\3\4abc", "Save it as CSV"),
        ("a.txt", "\n# none\n", "lists no job"),
        ("a.txt", "python train.py --lr 1", "only what follows"),
        ("a.txt", "--a 1\n--b 'x", "Line 2"),
        ("a.txt", "--a 1\n" * 1001, "1,001 jobs"),
        ("a.json", "[null]", "Item 1"),
    ],
    ids=lambda text: text[:20],
)
def test_a_faulty_list_is_refused_with_its_cause(name, data, said):
    with pytest.raises(ValidationError) as refusal:
        of_file(name, data)
    assert said in refusal.value.message


def test_json_is_known_under_a_comment():
    assert of_file("runs.json", '// exported\n[{"a": 1}]').rows == [("--a", "1")]
    assert lines(planned('# rates\n{"a": [1]}')) == ["--a 1"]


def test_numbers_are_not_passed_on_as_another_locale_wrote_them():
    assert of_file("runs.csv", "a,b\n\uff10\uff0e\uff11,12.000").rows == [("--a", "0.1", "--b", "12.000")]
    with pytest.raises(ValidationError, match=r"Line 3 .*12\.000"):
        of_file("runs.csv", "a;b\n0,1;300\n1;12.000")
