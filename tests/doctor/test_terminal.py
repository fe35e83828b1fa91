import time

import pytest

from gpuportal.doctor.terminal import render


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        (b"one\r\ntwo\r\n", "one\ntwo\n"),
        (b" 10%|#  |\r100%|###|\n", "100%|###|\n"),
        (b"a long line\rshort", "shortg line"),
        (b"a long line\rshort\x1b[K", "short"),
        (b"a long line\x1b[2K\rshort", "short"),
        (b"\x1b[1m1/3\x1b[0m loss: 9\b\b\b\b\b\b\b\b\b\b\b\b\b\r\x1b[1m3/3\x1b[0m loss: 1\n", "3/3 loss: 1\n"),
        (b"\x1b]0;a title\x07text\x00\x07", "text"),
        (b"half a colour \x1b[3", "half a colour "),
        (b"caf\xc3\xa9\t\xff", "café\t\ufffd"),
        (b"<script>%s $(x)", "<script>%s $(x)"),
        (b"\router 0\n\rinner 1\x1b[A\n\rinner 2\x1b[A\router 1\n\rinner 3\x1b[A", "outer 1\ninner 3"),
        (b"a 1\nb 1\r\x1b[2K\x1b[1A\x1b[2Ka 2\nb 2\n", "a 2\nb 2\n"),
        (b"kept\none\ntwo\n\x1b[2F\x1b[Jnew", "kept\nnew"),
        (b"one\ntwo\x1b[A!\x1b[B\x1b[1GT\x1b[4Cx\x1b[2Dy", "one!\nTwo yx"),
        (b"kept\n\x1b[2J\x1b[Hnew", "kept\nnew"),
    ],
)
def test_output_shows_as_on_a_terminal(output, shown):
    assert render(output) == shown


def test_a_piece_shows_what_it_draws_above_itself_and_still_ends_its_line():
    assert render(b"\rinner 1\x1b[A\n\rinner 2\x1b[A\router 1\n") == "outer 1\ninner 2\n"


@pytest.mark.parametrize(
    "unit", [b"\x1b[A\x1b[Kx\x1b[B", b"\x1b[9999Cx\n", b"\x1b[9999A\x1b[J\n", b"\rx", b"\bx", b"\x1b]"]
)
def test_hostile_output_costs_linear_time_and_space(unit):
    output = b"\n" + b"x" * 300_000 + unit * 10_000
    began = time.process_time()
    assert len(render(output)) < 10 * len(output)
    assert time.process_time() - began < 2
