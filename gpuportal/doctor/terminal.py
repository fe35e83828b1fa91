"""Show output as a terminal would: a progress bar is its last state, and colours are gone."""

import re

# How far the cursor can go up, and how far it can go past a line's end. They keep the cost linear.
HEIGHT, WIDTH = 100, 256

# Every repetition is bounded, so a line full of unfinished sequences costs linear time.
_CONTROL = re.compile(
    r"(?P<back>\x08+)|(?P<home>\r)|\x1b\[(?P<count>[0-9]{0,4})(?P<command>[A-GJK])"
    r"|\x1b\[[0-?]{0,32}[ -/]{0,4}(?:[@-~]|$)|\x1b\][^\x07\x1b]{0,512}(?:\x07|\x1b\\)|\x1b\([A-Z]"
    r"|[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
)


def render(output: bytes) -> str:
    """`output` may be a piece of a log. What it draws on the lines before its first is shown at its top."""
    screen = _Screen()
    for number, line in enumerate(output.decode(errors="replace").split("\n")):
        if number:
            screen.next_line()
        screen.draw(line)
    shown = screen.text()
    return shown + "\n" if output.endswith(b"\n") and not shown.endswith("\n") else shown


class _Screen:
    def __init__(self) -> None:
        # A row stays a string until something is drawn over it. The first HEIGHT rows are above the piece.
        self.rows: list[str | list[str]] = [""] * (HEIGHT + 1)
        self.row = HEIGHT
        self.column = 0

    def text(self) -> str:
        above = [row for row in map("".join, self.rows[:HEIGHT]) if row.strip()]
        return "\n".join(above + [row if isinstance(row, str) else "".join(row) for row in self.rows[HEIGHT:]])

    def next_line(self) -> None:
        self.row, self.column = self.row + 1, 0
        if self.row == len(self.rows):
            self.rows.append("")

    def draw(self, line: str) -> None:
        position = 0
        for control in _CONTROL.finditer(line):
            self._write(line[position : control.start()])
            position = control.end()
            if control["home"]:
                self.column = 0
            elif control["back"]:
                self.column = max(0, self.column - len(control["back"]))
            elif control["command"]:
                self._obey(control["command"], int(control["count"] or 0))
        self._write(line[position:])

    def _cells(self) -> list[str]:
        cells = self.rows[self.row]
        if isinstance(cells, str):
            cells = self.rows[self.row] = list(cells)
        return cells

    def _write(self, text: str) -> None:
        if not text:
            return
        if self.column == 0 and not self.rows[self.row]:
            self.rows[self.row] = text
        else:
            cells = self._cells()
            self.column = min(self.column, max(len(cells), WIDTH))
            cells.extend(" " * (self.column - len(cells)))
            cells[self.column : self.column + len(text)] = text
        self.column += len(text)

    def _obey(self, command: str, count: int) -> None:
        distance = count or 1
        if command in "AF":
            self.row = max(self.row - distance, len(self.rows) - 1 - HEIGHT, 0)
        elif command in "BE":
            self.row = min(self.row + distance, len(self.rows) - 1)
        elif command in "CD":
            self.column = max(0, self.column + (distance if command == "C" else -distance))
        elif command == "G":
            self.column = distance - 1
        elif count == 0:
            del self._cells()[self.column :]
            if command == "J":
                self.rows[self.row + 1 :] = [""] * (HEIGHT - self.row)
        elif (command, count) == ("K", 2):
            self.rows[self.row], self.column = "", 0
        if command in "EF":
            self.column = 0
