"""Reading a table as people save it, or saying exactly why it cannot be read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from groundup.cells import Cells
from groundup.columns import column_kind, find_gaps, name_rows
from groundup.layout import find_header, find_remarks, name_columns
from groundup.numerals import likely_decimal_marks, parse_numbers, refuse_gap_codes
from groundup.summaries import find_summary, refuse_bare_total, refuse_labelled_total
from groundup.table_files import read_cells
from groundup.times import parse_times


def read_table(
    path: str | Path,
    *,
    missing: Sequence[str | float] = (),
    text: Sequence[str] = (),
    decimal: str | None = None,
    day_first: bool | None = None,
    header_line: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    strict: bool = True,
    verbose: bool = True,
) -> pd.DataFrame:
    """Read a CSV, TSV, text or .xlsx file into a table indexed by line number.

    Where the file could mean two things, a ``ValueError`` names the line, the column
    and the option that settles it. Whatever is passed over is printed, and kept in
    ``attrs`` under ``notes``, ``preamble`` and ``units``.

    ``missing`` lists your own marks for a gap, and ``text`` the columns to leave as
    written. ``strict=False`` keeps what looks like a total or a code such as -9999.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("Rig 2\\nx;y\\n1,5;2\\n2,5;3\\n")
    ...     table = read_table(Path(folder, "a.csv"))
    The names are on line 2; the lines above it are not data.
    >>> table["x"].to_dict()
    {3: 1.5, 4: 2.5}
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", but got {decimal!r}.')
    if separator is not None and len(separator) != 1:
        raise ValueError(f"separator must be one character, but got {separator!r}.")
    missing = [missing] if isinstance(missing, str | int | float) else missing
    text = [text] if isinstance(text, str) else text
    path = Path(path).expanduser()
    notes: list[str] = []
    try:
        cells, separator = read_cells(path, notes, separator, encoding, sheet, decimal)
        written, attrs = _cut_out_table(
            cells, header_line, missing, decimal, strict, notes
        )
        if unknown := [name for name in text if name not in written]:
            raise ValueError(f"text= names {unknown}, but there are {list(written)}.")
        filled = {name: x[~find_gaps(x, missing)] for name, x in written.items()}
        kinds = {
            name: "text" if name in text else column_kind(column, day_first is not None)
            for name, column in filled.items()
        }
        numeric = [filled[name] for name in filled if kinds[name] == "numbers"]
        marks = likely_decimal_marks(numeric, separator)

        lines = pd.Index(next(iter(written.values())).lines, name="line")
        codes = [mark for mark in missing if not isinstance(mark, str)]
        columns = {}
        for name, column in filled.items():
            values: Any
            if kinds[name] == "text":  # where "NA" may be a real label
                column = written[name][~find_gaps(written[name], missing, words="")]
                values = column.text
            elif kinds[name] == "flags":
                values = pd.array(column.match("(?i)true"), dtype="boolean")
            elif kinds[name] == "times":
                values = parse_times(column, day_first)
            else:
                values = parse_numbers(column, decimal, marks)
                measured = ~np.isin(values, codes)
                column, values = column[measured], values[measured]
                if strict:
                    refuse_gap_codes(column, values)
            if len(column) < len(lines):
                values = pd.Series(values, column.lines).reindex(lines)
                gaps = name_rows(lines[values.isna()])
                notes.append(f"{name!r} has no value on {gaps}.")
            columns[name] = values
        table = pd.DataFrame(columns, index=lines)
        if strict:
            for column in written.values():
                refuse_labelled_total(column, table)
            refuse_bare_total(table)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None
    table.attrs.update(attrs, notes=notes)
    if verbose and notes:
        print(*notes, sep="\n")
    return table


def _cut_out_table(
    cells: Cells,
    header_line: int | None,
    missing: Sequence[str | float],
    decimal: str | None,
    strict: bool,
    notes: list[str],
) -> tuple[dict[str, Cells], dict[str, Any]]:
    """Return the columns of data by name, and what stood above them."""
    cells = cells[np.asarray(~cells.match("").all(axis=1))]
    ruled = np.asarray(cells.match("-*|=*|[-=+:_]{3,}").all(axis=1))
    rules, cells = cells.lines[ruled], cells[~ruled]
    if not cells:
        raise ValueError("the file is empty.")
    names, units_row, start = find_header(cells, header_line, missing)
    header, body = cells[names : names + 1], cells[start:]
    remarks = find_remarks(body)
    left_out = [*cells.lines[(units_row or names) + 1 : start], *body.lines[remarks]]
    body = body[~remarks]
    end = find_summary(body, decimal) if strict else len(body)
    left_out, body = sorted([*left_out, *body.lines[end:]]), body[:end]
    if not body:
        raise ValueError(
            f"there are no rows below the names on line {header.lines[0]}."
        )
    places = name_columns(header, body)

    preamble = [" ".join(filter(None, row)) for row in cells.text[:names]]
    if preamble:
        notes.append(
            f"The names are on line {header.lines[0]}; the lines above it are not data."
        )
    units = {}
    if units_row:
        units = {name: cells.text[units_row, place] for name, place in places.items()}
        listed = ", ".join(filter(None, units.values()))
        notes.append(f"Line {cells.lines[units_row]} holds units: {listed}.")
    if left_out:
        listed = name_rows(pd.Index(left_out, name="line"))
        notes.append(f"Left out {listed}: a comment or a summary.")
    if (dashes := rules[rules > header.lines[0]]).size:
        listed = name_rows(pd.Index(dashes, name="line"))
        notes.append(f"Left out {listed}: only dashes or a rule.")
    columns = {name: body.column(place, name) for name, place in places.items()}
    return columns, {"preamble": preamble, "units": units}
