"""Telling what a column of text holds, and where its gaps are."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from groundup.cells import Cells
from groundup.numerals import NUMBER_LIKE
from groundup.times import CLOCK_LIKE, date_pattern

GAP_WORDS = (
    r"(?i)|-+|[.?–—]|#?n/?a|n\.a\.|<na>|nat|null|none|missing"
    r"|-?nan(?:\(ind\))?|-?\d\.#(?:qnan|ind)0*|#[a-z/0]+[!?]|#nv|#+"
)


def find_gaps(
    cells: Cells, missing: Sequence[str | float], words: str = GAP_WORDS
) -> np.ndarray:
    """Tell which cells are empty, say that they are, or hold a text in ``missing``.

    >>> column = Cells.of(["1", "n/a", "failed"], lines=[2, 3, 4], widths=[1] * 3)
    >>> find_gaps(column, missing=["failed"]).tolist()
    [False, True, True]
    """
    gaps = cells.match(words)
    for mark in missing:
        if isinstance(mark, str):
            gaps |= cells.text == mark
    return gaps


def column_kind(written: Cells, short_years: bool = False) -> str:
    """Say whether a column's filled cells are "numbers", "times", "flags" or "text".

    >>> cells = Cells.of([["1,5", "007"], ["2", "12"]], lines=[2, 3], widths=[2, 2])
    >>> column_kind(cells.column(0)), column_kind(cells.column(1))
    ('numbers', 'text')
    """

    def most_match(pattern: str) -> bool:
        return bool(written.match(pattern).sum() > len(written) / 2)

    if not written:
        return "numbers"
    if written.match("(?i)true|false").all():
        return "flags"
    if most_match(date_pattern(short_years) + CLOCK_LIKE):
        return "times"
    if written.match(r"0\d+|\d{16,}").any() and written.match(r"\d+").all():
        return "text"  # labels, which would lose digits as numbers
    if most_match(r"\d+\.(?:\d{3}\.)?\d\d?\.[\d.]+|\d+[dD][-+]\d+"):
        return "text"  # a version such as 1.2.3, or a label such as 2D-1
    return "numbers" if most_match(NUMBER_LIKE) else "text"


def name_rows(labels: pd.Index) -> str:
    """List the first few rows in words, as lines if they came from a file.

    >>> name_rows(pd.Index([8, 12], name="line")), name_rows(pd.Index([3]))
    ('lines 8, 12', 'row 3')
    """
    word = ("line" if labels.name == "line" else "row") + "s" * (len(labels) > 1)
    more = f" and {len(labels) - 5} more" if len(labels) > 5 else ""
    return f"{word} {', '.join(map(str, labels[:5]))}{more}"
