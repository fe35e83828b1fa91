import csv
import io

import pytest

from jobs import spreadsheets


def cells(*values):
    text = spreadsheets.response("a.csv", ["name"], [values]).content.decode("utf-8-sig")
    return list(csv.reader(io.StringIO(text, newline="")))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "--rate 1", "@SUM(A1)", " =1", "\t1", "\r1", "\uff1d1"])
def test_text_that_a_spreadsheet_would_run_stays_text(text):
    assert cells(text) == [f"'{text}"]


def test_numbers_and_plain_text_are_unchanged():
    assert cells(-1.5, None, 'a,"b";\n=ü') == ["-1.5", "", 'a,"b";\n=ü']
