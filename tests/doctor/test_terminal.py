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
    ],
)
def test_output_shows_as_on_a_terminal(output, shown):
    assert render(output) == shown
