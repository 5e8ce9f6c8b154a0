"""A grid of text that knows its line numbers, and matches patterns quickly."""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Cells:
    """The text of a grid or of one column, with the lines that it came from.

    A cell's form is its text with every digit but 0 written as 1. A million numbers
    have only a few hundred forms, so a pattern is tried on those, once each.

    >>> cells = Cells.of([["2.5", "x"], ["3.5", "7"]], lines=[4, 5], widths=[2, 2])
    >>> cells.match(r"\\d\\.\\d").tolist()
    [[True, False], [True, False]]
    >>> column = cells.column(1, "sag")
    >>> column.refuse(~column.match(r"\\d+"), "is not a number.")
    Traceback (most recent call last):
    ValueError: line 4, column 'sag': 'x' is not a number.
    """

    text: np.ndarray  # (rows, columns), or (rows,) for one column
    lines: np.ndarray
    widths: np.ndarray  # how many cells each line has; empty ones pad the rest
    forms: np.ndarray  # the number of each cell's form
    forms_matching: Callable[[str], np.ndarray]
    name: str = ""

    @classmethod
    def of(cls, rows: Any, lines: Any, widths: Any) -> "Cells":
        """Take the outer spaces off rows of text, and sort the cells by form."""
        text = np.frompyfunc(str.strip, 1, 1)(np.asarray(rows, dtype=object))
        known: dict[str, int] = defaultdict(itertools.count().__next__)
        forms = np.empty(text.size, np.int32)
        ones = bytes.maketrans(b"23456789", b"11111111")
        for start in range(0, text.size, 10_000):  # down the columns, in small parts
            part = slice(start, start + 10_000)
            joined = "\0".join(text.T.flat[part].tolist()).encode().translate(ones)
            forms[part] = list(map(known.__getitem__, joined.decode().split("\0")))

        @functools.cache
        def matching(pattern: str) -> np.ndarray:
            return np.fromiter(
                map(bool, map(re.compile(pattern).fullmatch, known)), bool
            )

        forms = forms.reshape(text.shape, order="F")
        return cls(text, np.asarray(lines), np.asarray(widths), forms, matching)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice | np.ndarray) -> "Cells":
        if not isinstance(rows, slice) and rows.all():
            return self
        parts = self.text[rows], self.lines[rows], self.widths[rows], self.forms[rows]
        return Cells(*parts, self.forms_matching, self.name)

    def column(self, number: int, name: str = "") -> "Cells":
        """Return one column, counted from 0."""
        text, forms = self.text[:, number], self.forms[:, number]
        return Cells(text, self.lines, self.widths, forms, self.forms_matching, name)

    def match(self, pattern: str) -> np.ndarray:
        """Tell which cells match a pattern that treats the digits 1 to 9 alike."""
        matches: np.ndarray = self.forms_matching(pattern)[self.forms]
        return matches

    def refuse(self, bad: np.ndarray, cause: str) -> None:
        """If any cell of a column is bad, raise an error that names the first."""
        if bad.any():
            line, value = self.lines[bad][0], self.text[bad][0]
            raise ValueError(f"line {line}, column {self.name!r}: {value!r} {cause}")
