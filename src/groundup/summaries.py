"""Telling rows of totals and other statistics from rows of measurements."""

import re
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pandas as pd

from groundup.cells import Cells
from groundup.columns import column_kind
from groundup.numerals import NUMBER_LIKE, likely_decimal_marks, parse_numbers

TOTAL_WORDS = "(?:grand |sub)?totals?|summe|gesamt"
STATISTIC_WORDS = {  # under the name that pandas gives to each
    "sum": "sum",
    "mean": "mean|average|avg",
    "median": "median",
    "min": "min(?:imum)?",
    "max": "max(?:imum)?",
    "count": "count|n",
    "var": "var(?:iance)?",
    "std": r"sd|std|st(?:d|andard)?\.? ?dev(?:iation)?",
    "sem": r"sem?|st(?:d|andard)?\.? ?err(?:or)?",
}


def _label_pattern(*words: str) -> str:
    return rf"(?i)(?:{'|'.join(words)})\.?:?"


def _numbers_in(body: Cells, decimal: str | None) -> pd.DataFrame:
    """Return the cells that read as numbers, with NaN in place of the rest."""
    found = body.match(NUMBER_LIKE)
    columns = [body.column(place)[rows] for place, rows in enumerate(found.T)]
    marks = likely_decimal_marks(columns, None)
    numbers = np.full(found.shape, np.nan)
    for place, column in enumerate(columns):
        with suppress(ValueError):  # a column of data is refused later, with the cause
            numbers[found[:, place], place] = parse_numbers(column, decimal, marks)
    return pd.DataFrame(numbers)


def _last_digit(value: float) -> float:
    """Return what the last digit is worth: 0.01 for 1.25, and 10 for 1250."""
    return 10.0 ** int(Decimal(str(value)).normalize().as_tuple().exponent)


def _holds_statistic(row: pd.Series, others: pd.DataFrame, statistic: str) -> bool:
    """Tell whether a row is, but for rounding, that statistic of the other rows."""
    agree = []
    for name, value in row.dropna().items():
        column = others[name].dropna()
        if column.min() < column.max():
            error = abs(value - column.agg(statistic))
            step = max(_last_digit(value), min(map(_last_digit, column.iloc[-20:])))
            rounding = min(0.99 * step, 0.1 * column.std())
            share = 1e-3 if statistic == "sum" else 1e-12  # a sum gathers roundings
            agree.append(error < rounding + share * abs(value))
    if statistic in ("sum", "mean"):
        return bool(sum(agree) > len(agree) / 2)
    # A small whole number may equal an extreme by chance, and a row number the count.
    return all(agree) and len(agree) >= (2 if statistic == "count" else 1)


def find_summary(body: Cells, decimal: str | None = None) -> int:
    """Return the row where labelled statistics start below the data, or the length.

    A word such as "max" may be a category, so the row's numbers must bear it out.

    >>> rows = [["a", "1"], ["b", "2"], ["max", "7"], ["Mean", "3.33"]]
    >>> find_summary(Cells.of(rows, range(4), [2] * 4))
    3
    """
    words = _label_pattern(TOTAL_WORDS, *STATISTIC_WORDS.values(), "range|cv")
    labelled = body.match(words)
    block = []
    for row in range(len(body) - 1, 0, -1):
        columns = [body.column(int(x)) for x in np.flatnonzero(labelled[row])]
        once = [x for x in columns if (x.text == x.text[row]).sum() == 1]
        if not once:
            break
        block.append((row, once))
    if not block:
        return len(body)
    numbers = _numbers_in(body, decimal)
    for row, columns in reversed(block):
        for column in columns:
            label = column.text[row]
            total = re.fullmatch(_label_pattern(TOTAL_WORDS), label)
            if total or column_kind(column[:row]) != "text":
                return row
            for statistic, words in STATISTIC_WORDS.items():
                named = re.fullmatch(_label_pattern(words), label)
                if named and _holds_statistic(
                    numbers.iloc[row], numbers[:row], statistic
                ):
                    return row
    return len(body)


def refuse_labelled_total(column: Cells, table: pd.DataFrame) -> None:
    """Refuse a row of the table that a column of text calls a total or a mean.

    >>> cells = Cells.of([["a"], ["Subtotal"], ["b"]], lines=[2, 3, 4], widths=[1] * 3)
    >>> refuse_labelled_total(cells.column(0, "run"), pd.DataFrame({"x": [1, 1, 2]}))
    Traceback (most recent call last):
    ValueError: line 3, column 'run': 'Subtotal' looks like a total ...
    """
    bad = column.match(_label_pattern(TOTAL_WORDS, "sum"))
    means = np.flatnonzero(column.match(_label_pattern(STATISTIC_WORDS["mean"])))
    if means.size:
        # "average" may be a category, unless it stands where a summary would.
        first, second, *_ = *means.tolist(), len(column)
        words = column.match(_label_pattern(*STATISTIC_WORDS.values()))
        numbers = table.select_dtypes("number").astype(float)
        groups = slice(first), slice(first + 1, second)
        bad[first] = (means.size == 1 and words[first:].all()) or any(
            _holds_statistic(numbers.iloc[first], numbers[x][~words[x]], "mean")
            for x in groups
        )
    column.refuse(
        bad,
        "looks like a total or a mean among the rows. Delete it, or keep it with "
        "strict=False.",
    )


def refuse_bare_total(table: pd.DataFrame) -> None:
    """Refuse a row near the end that, whatever its label, sums or averages those above.

    >>> refuse_bare_total(pd.DataFrame({"x": [1, 2, 3, 4, 10]}))
    Traceback (most recent call last):
    ValueError: line 4, column 'x': 10 is the sum of the rows above. ...
    """
    numbers = table.select_dtypes("number").astype(float)
    values = numbers.to_numpy()
    for row in range(max(4, len(table) - 3), len(table)):
        last, known = values[row], ~np.isnan(values[:row])
        above = np.where(known, values[:row], 0)
        with np.errstate(all="ignore"):  # empty columns, and enormous numbers
            total, count = above.sum(axis=0), known.sum(axis=0)
            sums = np.abs(last - total) < 0.001 * np.abs(total)
            sums &= np.abs(total) > 2 * np.abs(above).max(axis=0)  # not a measurement
            mean = total / count
            spread = np.sqrt(((above - mean) ** 2).sum(axis=0, where=known) / count)
            varied = (spread > 1e-12 * np.abs(mean)) & ~np.isnan(last)
            means = varied & (np.abs(last - mean) < 0.01 * spread)
        if sums.any() or (
            means.sum() == varied.sum() > 1
            and _holds_statistic(numbers.iloc[row], numbers.iloc[:row], "mean")
        ):
            place, word = (
                (sums.argmax(), "sum") if sums.any() else (means.argmax(), "mean")
            )
            raise ValueError(
                f"line {table.index[row]}, column {numbers.columns[place]!r}: "
                f"{last[place]:g} is the {word} of the rows above. Delete that line, "
                "or keep it with strict=False."
            )
