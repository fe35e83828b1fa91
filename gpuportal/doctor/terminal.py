"""Show output as a terminal would: a progress bar is its last state, and colours are gone."""

import re

# Every repetition is bounded, so a line full of unfinished sequences costs linear time.
_CONTROL = re.compile(
    r"(?P<back>\x08+)|(?P<home>\r)|\x1b\[(?P<erase>[012]?)K"
    r"|\x1b\[[0-?]{0,32}[ -/]{0,4}(?:[@-~]|$)|\x1b\][^\x07\x1b]{0,512}(?:\x07|\x1b\\)|\x1b\([A-Z]"
    r"|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
)


def render(output: bytes) -> str:
    return "\n".join(map(_render_line, output.decode(errors="replace").split("\n")))


def _render_line(line: str) -> str:
    if not _CONTROL.search(line):
        return line
    cells: list[str] = []
    cursor = position = 0
    for control in _CONTROL.finditer(line):
        text = line[position : control.start()]
        cells[cursor : cursor + len(text)] = text
        cursor += len(text)
        position = control.end()
        if control["home"]:
            cursor = 0
        elif control["back"]:
            cursor = max(0, cursor - len(control["back"]))
        elif control["erase"] in ("", "0"):
            del cells[cursor:]
        elif control["erase"] == "2":
            cells, cursor = [], 0
    text = line[position:]
    cells[cursor : cursor + len(text)] = text
    return "".join(cells)
