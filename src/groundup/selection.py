"""Which columns and rows of a table a fit uses, and what for."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype
from torch import Tensor

from groundup.columns import name_rows

FEWEST_ROWS = 30


def find_column(table: pd.DataFrame, name: str) -> str:
    """Return a column's name as the table spells it, or refuse and list them all.

    Letter case counts only in short names, where t and T may be different things.

    >>> find_column(pd.DataFrame(columns=["Period"]), "period")
    'Period'
    """
    found = [column for column in table.columns if column == name]
    if not found and isinstance(name, str) and len(name) > 2:
        found = [x for x in table.columns if str(x).lower() == name.lower()]
    if len(found) != 1:
        problem = "more than one column" if found else "no column"
        raise ValueError(f"There is {problem} {name!r}. The columns are {list(table)}.")
    return str(found[0])


def columns_as_tensor(table: pd.DataFrame, names: Sequence[str]) -> Tensor:
    """Return the named columns in float64, with shape (rows, names) and NaN for gaps.

    >>> columns_as_tensor(pd.DataFrame({"a": [1], "b": [True]}), ["b", "a"])
    tensor([[1., 1.]], dtype=torch.float64)
    """
    columns = [table[find_column(table, name)].infer_objects() for name in names]
    for column in columns:
        if not is_numeric_dtype(column) and column.notna().any():
            raise ValueError(
                f"Column {column.name!r} holds values such as "
                f"{column.dropna().iloc[0]!r}, but must hold numbers. For categories "
                "use pandas.get_dummies; for times, the seconds since a fixed start."
            )
    arrays = [column.to_numpy(dtype=float, na_value=np.nan) for column in columns]
    return torch.from_numpy(np.column_stack(arrays))


def check_request(
    table: pd.DataFrame, target: str, groups: str | None, time: str | None
) -> tuple[str, str | None, str | None]:
    """Refuse a fit that cannot work, and return the names as the table spells them.

    >>> check_request(pd.DataFrame({"Period": range(40)}), "period", None, None)
    ('Period', None, None)
    """
    if not isinstance(table, pd.DataFrame):
        kind = type(table).__name__
        raise TypeError(f"Give a pandas DataFrame, as read_table does, not a {kind}.")
    if not all(isinstance(name, str) for name in table) or not table.columns.is_unique:
        raise ValueError(f"Give each column its own name, as text; got {list(table)}.")
    target = find_column(table, target)
    groups, time = (x if x is None else find_column(table, x) for x in (groups, time))
    if len(table) < FEWEST_ROWS:
        raise ValueError(f"A fit needs {FEWEST_ROWS} rows; there are {len(table)}.")
    if groups and time:
        raise ValueError("Give groups= to predict new groups, or time= for later rows.")
    if time and table[time].dtype.kind not in "iufmM":
        raise ValueError(
            f"Column {time!r} must hold times or numbers, as text sorts in another "
            "order. Convert it with pandas.to_datetime."
        )
    return target, groups, time


def _reason_to_leave_out(column: pd.Series) -> str | None:
    name = str(column.name).lower()
    if column.isna().mean() > 0.5:
        return "mostly empty"
    if is_datetime64_any_dtype(column):
        return "times; to test on the latest rows, name it in time="
    if not is_numeric_dtype(column.infer_objects()):
        return "text; pandas.get_dummies turns categories into numbers"
    if re.fullmatch(r"(.*[ _])?id|index|row|#|unnamed(: \d+)?", name):
        return "named like a label; to use it, list it in features="
    is_serial = column.min() > 1e9 or 30_000 < column.min() <= column.max() < 60_000
    if is_serial and re.search(r"(?<![a-z])(date|time|when)", name):  # Unix or Excel
        return "dates as numbers; to use it, list it in features="
    return None


def choose_data(
    table: pd.DataFrame,
    target: str,
    features: Sequence[str] | None,
    split_by: str | None,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Return the complete rows, the input columns, and notes on what was left out.

    >>> table = pd.DataFrame({"x": range(40), "who": "me", "y": [None, *range(39)]})
    >>> rows, features, notes = choose_data(table, "y", None, None)
    >>> len(rows), features, notes[-1]
    (39, ['x'], "Left out row 0: no finite value for 'y'.")
    """
    notes = []
    if features is None:
        others = [name for name in table.columns if name not in (target, split_by)]
        reasons = {name: _reason_to_leave_out(table[name]) for name in others}
        features = [name for name in others if not reasons[name]]
        notes += [f"Left out {x!r}: {reasons[x]}." for x in others if reasons[x]]
    named = [features] if isinstance(features, str) else features
    features = list(dict.fromkeys(find_column(table, name) for name in named))
    if target in (*features, split_by):
        raise ValueError(f"The target {target!r} cannot also be an input or the split.")
    if not features:
        raise ValueError(" ".join(["There is no input column of numbers.", *notes]))

    used = [*features, target]
    gaps = dict(
        zip(used, ~columns_as_tensor(table, used).isfinite().numpy().T, strict=True)
    )
    if split_by is not None:
        gaps.setdefault(split_by, table[split_by].isna().to_numpy())
    for name, gap in gaps.items():
        if gap.any():
            where = name_rows(table.index[gap])
            notes.append(f"Left out {where}: no finite value for {name!r}.")
    rows = table[~np.any(list(gaps.values()), axis=0)]
    if len(rows) < FEWEST_ROWS:
        problem = f"A fit needs {FEWEST_ROWS} complete rows; there are {len(rows)}."
        raise ValueError(" ".join([problem, *notes]))
    if (copies := rows.duplicated(used).sum()) > 0.1 * len(rows):
        notes.append(f"{copies} rows repeat others. If they are copies, delete them.")
    return rows, features, notes


def split_three_ways(
    table: pd.DataFrame, groups: str | None, time: str | None, seed: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the positions of the training, validation and test rows.

    >>> table = pd.DataFrame({"day": range(100)})
    >>> train, val, test = split_three_ways(table, None, "day", seed=0)
    >>> len(train), len(val), test.tolist()
    (80, 10, [90, 91, 92, 93, 94, 95, 96, 97, 98, 99])
    """
    by = groups if time is None else time
    labels = np.arange(len(table)) if by is None else table[by]
    place = torch.tensor(pd.factorize(labels, sort=time is not None)[0])  # (rows,)
    if time is None:  # shuffle the queue; rows of one group keep sharing a place
        generator = torch.Generator().manual_seed(seed)
        place = torch.randperm(int(place.max()) + 1, generator=generator)[place]
    queue, order = place.sort(stable=True)
    cuts = [len(table)]
    for least in (10, 5):  # from the back: the test rows, then the validation rows
        cut = max(cuts[0] - max(least, len(table) // 10), 0)
        cuts.insert(0, int(torch.searchsorted(queue, queue[cut])))
    if cuts[0] < 10:
        raise ValueError(f"Too few rows, or different values of {by!r}, for 3 parts.")
    return order[: cuts[0]], order[cuts[0] : cuts[1]], order[cuts[1] :]


def training_ranges(
    table: pd.DataFrame,
    features: list[str],
    target: str,
    train: Tensor,
    known: Tensor,
    notes: list[str],
) -> tuple[list[str], dict[str, tuple[float, float]]]:
    """Return the inputs that vary in the training rows, and every input's range.

    A constant input teaches nothing, but keeps its range: any other value is new.

    >>> table = pd.DataFrame({"a": [1, 2], "b": [5, 5], "y": [0, 1]})
    >>> training_ranges(table, ["a", "b"], "y", torch.arange(2), torch.arange(2), [])
    (['a'], {'a': (1.0, 2.0), 'b': (5.0, 5.0)})
    """
    varying, ranges = [], {}
    for name in [*features, target]:
        values = columns_as_tensor(table, [name])
        varies = values[train].min() < values[train].max()
        if name == target and not varies:
            raise ValueError(f"The target {name!r} is the same in all training rows.")
        if name != target:
            seen = values[known if varies else train]
            ranges[name] = (seen.min().item(), seen.max().item())
            if varies:
                varying.append(name)
            else:
                notes.append(f"Left out {name!r}: the same in all training rows.")
    if not varying:
        raise ValueError(f"None of the inputs {features} varies in the training rows.")
    return varying, ranges


def describe_split(
    table: pd.DataFrame, parts: Sequence[Tensor], groups: str | None, time: str | None
) -> str:
    """Say how the rows were split, and what that means for the interval.

    >>> describe_split(pd.DataFrame(), torch.arange(9).split([6, 1, 2]), None, None)
    'Split 9 rows at random: 6 training, 1 validation, 2 test.'
    """
    train, val, test = map(len, parts)
    how, caveat = "at random", ""
    if groups is not None:
        count = table[groups].iloc[parts[2].numpy()].nunique()
        how, caveat = f"by {groups!r}", f" Groups among the test rows: {count}."
        caveat += " With so few, the error and interval are rough." * (count < 10)
    if time is not None:
        how, caveat = f"in order of {time!r}", " The interval fails if things drift."
    sizes = f"{train} training, {val} validation, {test} test"
    return f"Split {train + val + test} rows {how}: {sizes}.{caveat}"
