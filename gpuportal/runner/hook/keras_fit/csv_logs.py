"""Let a CSVLogger go on in its restored file."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any


def silence_headers(callbacks: list[Any]) -> list[Any]:
    """A CSVLogger found its file empty as the fit began, and would add a second header. Return those silenced."""
    silenced = []
    for callback in callbacks:
        if hasattr(callback, "append_header") and hasattr(callback, "csv_file"):
            path = Path(callback.filename)
            if path.is_file() and path.stat().st_size:
                callback.append_header = False
                # Keras 2 opens the file only at its first row, and would empty it then.
                callback.csv_file.close()
                callback.csv_file = path.open("a", newline="")
                silenced.append(callback)
    return silenced


def match_columns(loggers: list[Any]) -> None:
    """After a corrected script's first row: put the earlier rows under its columns. Those that it lost go last."""
    for logger in loggers:
        columns = ["epoch", *logger.keys]
        with Path(logger.filename).open("r+", newline="") as file:
            header, *earlier, last = csv.reader(file, delimiter=logger.sep)
            if header[: len(columns)] == columns:
                continue
            columns += [name for name in header if name not in columns]
            rows = [[dict(zip(header, row)).get(name, "NA") for name in columns] for row in earlier]
            file.seek(0)
            csv.writer(file, delimiter=logger.sep).writerows([columns, *rows, last])
            file.truncate()
