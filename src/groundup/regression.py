"""From a table to a saved model that knows its limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from groundup.assessment import (
    draw_fit,
    interval_margin,
    judge_misses,
    rival_answers,
    write_report,
)
from groundup.lbfgs import Curvature, lbfgs
from groundup.model_files import read_model_file, write_model_file
from groundup.scaling import ScaledModel, Standardizer
from groundup.selection import (
    check_request,
    choose_data,
    columns_as_tensor,
    describe_split,
    split_three_ways,
    training_ranges,
)
from groundup.smooth_fit import penalized_loss, table_network, train_until_best
from groundup.training import predict


@dataclass(repr=False, eq=False)
class Regressor:
    """A fitted network, with all that is needed to use it and to judge it.

    >>> table = pd.DataFrame({"x": range(50), "y": range(0, 100, 2)})
    >>> model = fit_regressor(table, "y", verbose=False)
    >>> model.predict({"x": [20, 500]})["outside"].tolist()
    [False, True]
    """

    network: ScaledModel  # takes and gives float64, in the original units
    target: str
    features: list[str]
    ranges: dict[str, tuple[float, float]]  # of the rows that it learned from
    margin: float  # half the width of the 90% interval
    errors: dict[str, float]  # rms, on the test rows
    notes: list[str]
    history: pd.DataFrame  # the learning curves
    residuals: pd.DataFrame  # of the test rows

    def predict(self, table: pd.DataFrame | Mapping[str, Any]) -> pd.DataFrame:
        """Answer each row, in order, with an interval and a flag for unknown ground."""
        table = pd.DataFrame(table)
        answer = predict(self.network, columns_as_tensor(table, self.features))[:, 0]
        inside = answer.isfinite()
        for name, (low, high) in self.ranges.items():
            if name in self.features or name in table:
                values = columns_as_tensor(table, [name])[:, 0]
                inside &= (low <= values) & (values <= high)
        answers = pd.DataFrame({"prediction": answer.numpy()}, index=table.index)
        answers["lower"] = answers["prediction"] - self.margin
        answers["upper"] = answers["prediction"] + self.margin
        return answers.assign(outside=~inside.numpy())

    def save(self, path: str | Path, *, residuals: bool = False) -> None:
        """Write one file, with no row of your data unless you ask for ``residuals``."""
        contents = vars(self) | {"network": self.network.state_dict()}
        if not residuals:  # prediction + residual gives away what was measured
            contents["residuals"] = self.residuals.head(0)
        write_model_file(contents, path)

    def plot(self) -> Figure:
        """Draw the learning curves and the test rows' residuals."""
        return draw_fit(self.history, self.residuals, self.margin, self.target)

    def __repr__(self) -> str:
        return write_report(self.target, self.ranges, self.errors, self.notes)


def fit_scaled_network(
    x: Tensor, y: Tensor, train: Tensor, val: Tensor, seed: int, verbose: bool = False
) -> tuple[ScaledModel, pd.DataFrame]:
    """Standardize, train, and return the model and its learning curves.

    >>> x = torch.linspace(0, 10, 50, dtype=torch.float64).unsqueeze(1)
    >>> train, val = torch.arange(0, 50, 2), torch.arange(1, 50, 2)
    >>> model, _ = fit_scaled_network(x, 3 * x, train, val, seed=0)
    >>> round(predict(model, x[-1:]).item())
    30
    """
    scale_x, scale_y = Standardizer(x[train]), Standardizer(y[train])
    x, y = scale_x(x).float(), scale_y(y).float()  # float32 only after scaling
    parts = (x[train], y[train]), (x[val], y[val])
    lowest = torch.inf
    for steepness in (1, 4, 8):
        attempt, learned = table_network(x.shape[1], seed, steepness), Curvature()
        curves = train_until_best(attempt, *parts, verbose, learned)
        if steepness == 1 or curves[:, 1].min() < 0.9 * lowest:
            network, curvature, errors = attempt, learned, curves
            lowest = errors[:, 1].min().item()
        if lowest < 0.3:  # otherwise there is much noise, or detail that was missed
            break
    both = torch.cat([train, val])
    closure = penalized_loss(network, x[both], y[both])
    steps = lbfgs(network.parameters(), closure, curvature=curvature)
    list(islice(steps, min(60, 10 * int(errors[:, 1].argmin()))))  # a short finish
    history = pd.DataFrame(
        (errors * scale_y.std).numpy(),
        index=range(0, 10 * len(errors), 10),
        columns=["training", "validation"],
    )
    return ScaledModel(network.double(), scale_x, scale_y).eval(), history


def fit_regressor(
    table: pd.DataFrame,
    target: str,
    features: Sequence[str] | None = None,
    *,
    groups: str | None = None,
    time: str | None = None,
    seed: int = 0,
    verbose: bool = True,
) -> Regressor:
    """Fit a network that predicts one column from the others, and report on it.

    ``features`` are the input columns, by default all that hold measurements. Name a
    column in ``groups`` to keep each of its groups on one side of the split, or in
    ``time`` to test on the latest rows.

    >>> table = pd.DataFrame({"side": range(100)}).eval("area = side**2")
    >>> model = fit_regressor(table, target="area", verbose=False)
    >>> model.errors["network"] < 0.05 * model.errors["linear fit"]
    True
    """
    target, groups, time = check_request(table, target, groups, time)
    rows, features, notes = choose_data(table, target, features, groups or time)
    train, val, test = split_three_ways(rows, groups, time, seed)
    known = torch.cat([train, val])
    features, ranges = training_ranges(rows, features, target, train, known, notes)

    x, y = columns_as_tensor(rows, features), columns_as_tensor(rows, [target])
    network, history = fit_scaled_network(x, y, train, val, seed, verbose)

    answers = {"network": predict(network, x[test])}  # the test rows' only use
    scale = network.scale_x
    answers |= rival_answers(scale(x[known]), y[known], scale(x[test]))
    if time is not None:
        answers["last value"] = y[torch.cat([val[-1:], test[:-1]])]
    misses = {name: (y[test] - answer)[:, 0] for name, answer in answers.items()}
    errors, verdict = judge_misses(misses)
    margin = interval_margin(misses["network"])
    residuals = pd.DataFrame(
        {"prediction": answers["network"][:, 0], "residual": misses["network"]},
        index=rows.index[test.numpy()],
    )

    split = describe_split(rows, (train, val, test), groups, time)
    notes = [verdict, f"90% interval: the prediction ± {margin:.3g}.", split, *notes]
    model = Regressor(
        network, target, features, ranges, margin, errors, notes, history, residuals
    )
    if verbose:
        print(model)
    return model


def load_regressor(path: str | Path) -> Regressor:
    """Read a model that ``Regressor.save`` wrote.

    >>> import tempfile
    >>> table = pd.DataFrame({"x": range(50), "y": range(0, 100, 2)})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit_regressor(table, "y", verbose=False).save(Path(folder, "y.pt"))
    ...     load_regressor(Path(folder, "y.pt")).features
    ['x']
    """
    saved = read_model_file(path)
    del saved["format"], saved["version"]
    try:
        inputs = len(saved["features"])
        blank = torch.arange(2.0).double().unsqueeze(1)  # any scaling, to be replaced
        scales = Standardizer(blank.repeat(1, inputs)), Standardizer(blank)
        network = ScaledModel(table_network(inputs, seed=0).double(), *scales)
        network.load_state_dict(saved.pop("network"))
        for name in ("history", "residuals"):
            saved[name] = pd.DataFrame(**saved[name])
        return Regressor(network.eval(), **saved)
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{Path(path).name} is damaged: parts do not fit.") from error
