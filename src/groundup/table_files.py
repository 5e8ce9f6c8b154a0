"""From a text file or a workbook to its cells."""

import io
import re
import statistics
import zipfile
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd

from groundup.cells import Cells
from groundup.numerals import NUMBER_LIKE

LARGEST_FILE = 50_000_000  # bytes


def read_cells(
    path: Path,
    notes: list[str],
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> tuple[Cells, str | None]:
    """Return every cell of a file as text, and the separator if there is one.

    What the reader should know is added to ``notes``. A workbook's numbers are written
    out with the mark ``decimal``.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = Path(folder, "a.csv").write_text("x;y\\n1,5;2\\n")
    ...     cells, separator = read_cells(Path(folder, "a.csv"), notes=[])
    >>> cells.text.tolist(), separator
    ([['x', 'y'], ['1,5', '2']], ';')
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path.absolute()}.")
    _refuse_large(path.stat().st_size)
    raw = path.read_bytes()
    if raw.startswith(b"PK\x03\x04"):  # a workbook is a zip archive
        return _cells_of_workbook(raw, sheet, decimal or ".", notes), None
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise ValueError("this is an old or locked workbook. Save it as .xlsx or .csv.")
    text = _decode_text(raw, encoding, notes)
    if declared := re.match(r'"?sep=(.)"?\n', text):  # a first line meant for Excel
        separator, text = separator or declared[1], text[declared.end() - 1 :]
    separator = separator or _guess_separator(text)
    return _split_into_cells(text, separator, notes), separator


def _refuse_large(size: int) -> None:
    if size > LARGEST_FILE:
        raise ValueError(
            f"it holds {size / 1e6:.1f} MB, and the limit is {LARGEST_FILE / 1e6:.0f} "
            "MB. Export fewer rows or columns, or read it with pandas yourself."
        )


def _holds_a_number(row: list[str]) -> bool:
    cells = map(str.strip, row)  # "12 345" may be two numbers, so it does not count
    return any(" " not in cell and re.fullmatch(NUMBER_LIKE, cell) for cell in cells)


def _cells_of_workbook(
    raw: bytes, sheet: str | None, decimal: str, notes: list[str]
) -> Cells:
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            _refuse_large(sum(part.file_size for part in archive.infolist()))
        with pd.ExcelFile(io.BytesIO(raw), engine="openpyxl") as workbook:
            names = [str(name) for name in workbook.sheet_names]
            if sheet is not None and sheet not in names:
                raise ValueError(f"there is no sheet {sheet!r}, only {names}.")
            shown = [x for x in names if workbook.book[x].sheet_state == "visible"]
            wanted = [sheet] if sheet else shown or names
            sheets = pd.read_excel(
                workbook, wanted, header=None, dtype=object, na_filter=False
            )
    except (zipfile.BadZipFile, KeyError, OSError, SyntaxError) as error:
        raise ValueError("this is not a whole .xlsx file. Save it again.") from error

    def as_text(value: object) -> str:  # pandas reads a spreadsheet error as NaN
        if isinstance(value, int) and abs(value) >= 1e16:
            value = float(value)  # 3e17 written out in full would look like a label
        if isinstance(value, float):
            return "#N/A" if np.isnan(value) else str(value).replace(".", decimal)
        return str(value)

    grids = {}
    for name, grid in sheets.items():
        rows = np.frompyfunc(as_text, 1, 1)(grid.to_numpy(dtype=object))
        grids[name] = Cells.of(rows, grid.index + 1, [grid.shape[1]] * len(grid))
    with_numbers = [x for x in grids if grids[x][-50:].match(NUMBER_LIKE).sum() > 2]
    if len(with_numbers) > 1:
        raise ValueError(
            f"the sheets {with_numbers} all hold numbers. Choose one with sheet=."
        )
    chosen = (with_numbers or wanted)[0]
    if len(names) > 1:
        notes.append(f"Read the sheet {chosen!r}.")
    return grids[chosen]


def _decode_text(raw: bytes, encoding: str | None, notes: list[str]) -> str:
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "utf_32", "cp1252"]
    decoded = charset_normalizer.from_bytes(
        raw, cp_isolation=encodings, threshold=100, preemptive_behaviour=False
    ).best()
    # Loggers pad a file with NUL bytes, and old programs end it with Ctrl-Z.
    if decoded is None or "\0" in (text := str(decoded).rstrip("\0\x1a")):
        raise ValueError(
            f"this is not text in {' or '.join(encodings)}. Save it as CSV in UTF-8, "
            'or name its encoding, as in encoding="shift_jis".'
        )
    if decoded.encoding == "cp1252" and not raw.isascii() and not encoding:
        notes.append("Read as Western Windows text (encoding= overrides).")
    text = text.removeprefix("\ufeff").replace("\r\r\n", "\n")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _guess_separator(text: str) -> str:
    """Return the separator that cuts numbers out of the last lines, and names above."""

    def cut(line: str, mark: str, quoted: str) -> list[str]:
        line = re.sub('"[^"]*"', quoted, line).strip(" ")
        return re.split(" +", line) if mark == " " else line.split(mark)

    tail = "\n".join(text.rstrip("\n").rsplit("\n", 100)[-100:])
    quotation = r'(?<![^\n\t;|, ])"[^"]*"'  # which may run over several lines
    tail = re.sub(quotation, lambda found: found[0].replace("\n", " "), tail)
    last = [line for line in tail.split("\n") if line.strip()]
    last = last[len(last) // 2 :]
    widths = {}
    for mark in "\t;|, ":
        rows = (cut(line, mark, quoted="0") for line in last)
        widths[mark] = [len(x) for x in rows if len(x) > 1 and _holds_a_number(x)]
    if not (most := max(map(len, widths.values()))):  # one column, or no numbers
        first = text.lstrip("\n").partition("\n")[0]
        return next((x for x in "\t;" if x in first and x in "".join(last)), ",")
    likely = [mark for mark in widths if len(widths[mark]) >= most / 2]
    worded = [
        line
        for line in text.split("\n", 100)[:100]
        if not any(_holds_a_number(cut(line, mark, quoted="x")) for mark in likely)
    ]
    if not any(likely[0] in line for line in worded):  # such as a decimal comma
        for mark in likely:
            width = statistics.mode(widths[mark])
            if any(len(cut(line, mark, quoted="x")) == width for line in worded):
                return mark
    return likely[0]


def _split_into_cells(text: str, separator: str, notes: list[str]) -> Cells:
    if separator == " ":
        spaced = text.replace("\t", " ").split("\n")
        text = "\n".join(" ".join(filter(None, line.split(" "))) for line in spaced)
        # NumPy's "# " and MATLAB's "% " belong to the first cell of their line.
        text = re.sub(r'(?m)^[#%] (?:"([^"\n]*)"|([^ "\n]+))', r'"# \1\2"', text)
    marks = np.array([line.count(separator) for line in text.split("\n")])
    if (marks.max() + 1) * len(marks) > len(text) + 10_000_000:  # nearly all padding
        raise ValueError(f"line {marks.argmax() + 1} has too many cells.")
    try:
        rows = pd.read_csv(
            io.BytesIO(b"\n" + text.encode()),  # pandas would trim a long first row
            sep=separator,
            names=range(marks.max() + 1),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy(copy=True)[1:]
    except pd.errors.ParserError as error:
        quotes = np.array([line.count('"') for line in text.split("\n")])
        line = (quotes % 2 if (quotes % 2).any() else quotes).argmax() + 1
        raise ValueError(
            f"line {line} opens a quotation that does not end on it. Mend it."
        ) from error

    # pandas pads short lines, so count each row's cells: a quoted cell may hold
    # separators, and may run over several lines.
    heights, quoted = np.ones(len(rows), int), np.zeros(len(rows), int)
    if '"' in text:
        joined = list(map("".join, rows.tolist()))
        heights += [row.count("\n") for row in joined]
        quoted += [row.count(separator) for row in joined]
    lines = heights.cumsum() - heights + 1
    widths = np.add.reduceat(marks, lines - 1) - quoted + 1
    for row in np.flatnonzero((heights > 1) & (quoted >= widths - 1)):
        cell = max(rows[row], key=lambda cell: cell.count("\n"))
        if _holds_a_number(cell.replace("\n", separator).split(separator)):
            raise ValueError(
                f"line {lines[row]} opens a quotation that swallows the next row. "
                "Take out the quotation mark."
            )
    for line in lines[heights > 1][:5]:
        notes.append(
            f"A quoted cell on line {line} runs on. Check that it swallows no rows."
        )
    return Cells.of(rows[:, : widths.max(initial=1)], lines, widths)
