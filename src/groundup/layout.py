"""Finding the table among a file's titles, units and comments."""

import re
from collections.abc import Sequence

import numpy as np

from groundup.cells import Cells
from groundup.columns import GAP_WORDS, column_kind, find_gaps
from groundup.numerals import NUMBER_LIKE
from groundup.times import DATE_LIKE

UNIT_LIKE = (
    r"[(\[].*[)\]]|.*[°%/²³^].*|-|(?i:deg.*|rad|sec|min|h|d|pp[mb]|psi|rpm|units?)"
    r"|[GMkhcmuµμn]?(?:[mgslLAVWKNJTCFΩ]|Hz|Pa|mol|bar|eV|[Oo]hm|Wh)[23]?|dB|ft|in|lb"
    r"|(?i:(?:milli|centi|kilo)?(?:volt|amp|watt|newton|met(?:er|re)|gram|second)s?)"
)


def _find_comments(cells: Cells) -> np.ndarray:
    first = cells.column(0)
    marked, numbered = first.match("# .*|```.*"), cells.match(NUMBER_LIKE).any(axis=1)
    if numbered.any() and marked[numbered].all():
        marked &= ~numbered  # these are labels
    if not first.match(NUMBER_LIKE).any():
        marked &= ~first.match(r"# \d+")  # a label, and no number commented out
    return marked


def find_header(
    cells: Cells, line: int | None, missing: Sequence[str | float] = ()
) -> tuple[int, int | None, int]:
    """Return the rows of the names, of their units if any, and of the first data.

    ``cells`` has no empty lines. The names are the last words above the numbers and
    any units, unless ``line`` says where they are.

    >>> rows = [["Rig 2", ""], ["x", "y"], ["m", "s"], ["1", "2"], ["3", "4"]]
    >>> find_header(Cells.of(rows, lines=range(1, 6), widths=[2] * 5), None)
    (1, 2, 3)
    """
    if line is not None and line not in cells.lines:
        raise ValueError(f"header_line={line} is empty or past the end. Count from 1.")
    first = int(cells.lines.searchsorted(line or 0))
    top = cells[: first + 1000]
    numbers = top.match(NUMBER_LIKE)
    words = ~numbers & ~find_gaps(top, missing) | top.match("Na")  # sodium
    comments = _find_comments(top)
    lower_half = slice((first + len(top)) // 2, None)
    numeric = numbers[lower_half].sum(axis=0) > words[lower_half].sum(axis=0)
    if not numeric.any():
        return first, None, first + 1
    counts = numbers[:, numeric].sum(axis=1)
    labels = (counts == 0) & words[:, numeric].any(axis=1)
    blank = top.match("")[:, 1:]  # the first column may be row numbers, with no name
    full = labels & ~(blank & numeric[1:]).any(axis=1)

    def are_units(row: int) -> bool:
        filled = [x.removeprefix("# ") for x in top.text[row, numeric] if x]
        return 2 * sum(bool(re.fullmatch(UNIT_LIKE, x)) for x in filled) >= len(filled)

    def follows_labels(row: int) -> bool:
        return bool(
            row and labels[row - 1] and top.lines[row - 1] == top.lines[row] - 1
        )

    if line is None:
        data = (counts >= max(np.median(counts[lower_half]), 1)) & ~comments
        unused = ~(numbers | words)[lower_half].any(axis=0)
        data &= ~words[:, unused].any(axis=1)  # a setting, with its name at the side
        # Three lines of bare numbers are a table too, though a wider one may follow.
        data |= ((counts > 1) & ~words.any(axis=1)).cumsum() > 2
        above = np.flatnonzero(labels[: data.argmax()])
        if not above.size:
            raise ValueError(
                f"line {top.lines[data.argmax()]} holds numbers, with no column names "
                "above it. Add a line of names, or say where they are with header_line=."
            )
        last = names = int(above[-1])
        while not full[names] and follows_labels(names):
            names -= 1  # past units or remarks for only some of the columns
        if follows_labels(names) and full[names - 1]:
            as_full = words[names - 1].sum() == words[names].sum() > 1
            remark = top.text[names - 1, 0].startswith("#")
            if are_units(names) and (blank[names] >= blank[names - 1]).all():
                names -= 1
            elif as_full and names == last and not remark:
                one, other = top.lines[names - 1 : names + 1]
                raise ValueError(
                    f"lines {one} and {other} could both hold the column names. "
                    f"Choose with header_line={one} or header_line={other}."
                )
        names = names if full[names] else last
    else:
        last = names = first
        while last + 1 < len(top) and labels[last + 1]:
            if numeric.sum() == 1 and not are_units(last + 1):
                break  # one word may as well be a failed reading
            last += 1
    has_units = last > names and (are_units(names + 1) or not comments[names + 1])
    return names, names + 1 if has_units else None, last + 1


def find_remarks(body: Cells) -> np.ndarray:
    """Tell which rows are comments, or a footer of single cells below the data.

    >>> rows = [["1", "2"], ["# oiled", ""], ["3", "4"], ["End", ""]]
    >>> find_remarks(Cells.of(rows, range(4), [2] * 4)).tolist()
    [False, True, False, True]
    """
    remarks = _find_comments(body)
    if body.widths.max(initial=0) < 2:
        return remarks
    first, gaps = body.column(0), body.match(GAP_WORDS)
    alone = gaps[:, 1:].all(axis=1) & ~gaps[:, 0]
    others = first[~gaps[:, 0] & ~alone]
    if not others or column_kind(others) in ("text", "flags"):
        alone &= body.widths == 1  # or else it is a label with no measurements
    remarks |= alone & first.match("#.*")
    worded = alone & first.match(rf"(?!{DATE_LIKE})[^-+−–.,\d].*")
    footer = np.logical_and.accumulate((worded | remarks)[::-1])[::-1]
    return np.asarray(remarks | footer)


def name_columns(header: Cells, body: Cells) -> dict[str, int]:
    """Return the place of each name, and refuse lines that do not fit under them.

    >>> cells = Cells.of([["x", "y"], ["1", "2"]], lines=[1, 2], widths=[2, 2])
    >>> name_columns(cells[:1], cells[1:])
    {'x': 0, 'y': 1}
    """
    where = f"the names on line {header.lines[0]}"
    names = [" ".join(name.split()) for name in header.text[0]]
    names[0] = names[0].removeprefix("# ")
    filled = ~body.match("")
    if not names[0] and filled[:, 0].any():
        names[0] = "unnamed"  # the row numbers that pandas and R write
    places: dict[str, int] = {}
    for place, name in enumerate(names):
        if name in places:
            raise ValueError(
                f"{name!r} is twice among {where}. Rename one, or check header_line=."
            )
        if name:
            places[name] = place
        elif (stray := body.column(place)[filled[:, place]]).text.size:
            raise ValueError(
                f"line {stray.lines[0]}, column {place + 1}: {stray.text[0]!r} is under "
                f"none of {where}. Name the column, or check separator= and "
                "header_line=. A decimal comma between commas needs quotation marks."
            )
    needed = list(places)
    if needed and re.fullmatch("(?i)(?:comment|note|remark)s?", needed[-1]):
        needed.pop()  # loggers write a last comment only where there is one
    if needed and (short := body[body.widths <= places[needed[-1]]]):
        name = next(name for name in needed if places[name] >= short.widths[0])
        raise ValueError(
            f"line {short.lines[0]} ends before column {name!r}, so its cells may have "
            "slipped. Complete it or delete it."
        )
    return places
