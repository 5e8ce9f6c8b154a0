"""How a fitted model did on its test rows: scores, an interval, a report, a figure."""

import math
import textwrap

import matplotlib.pyplot as plt
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from groundup.plotting import BLUE, GREY, INK, ORANGE, SHADE


def interval_margin(misses: Tensor) -> float:
    """Return the size of miss that 90% of new rows will stay within, on average.

    >>> interval_margin(torch.arange(1.0, 20.0))
    18.0
    """
    rank = math.ceil(9 * (len(misses) + 1) / 10)
    return misses.abs().kthvalue(rank).values.item() if len(misses) >= 9 else math.inf


def rival_answers(x: Tensor, y: Tensor, new_x: Tensor) -> dict[str, Tensor]:
    """Answer ``new_x`` with the mean of ``y``, and with a least-squares linear fit.

    >>> x = torch.tensor([[0.0], [1.0], [2.0]])
    >>> rival_answers(x, 2 * x, torch.tensor([[5.0]]))
    {'linear fit': tensor([[10.]]), 'mean': tensor([[2.]])}
    """
    centre, mean = x.mean(dim=0), y.mean(dim=0)
    slopes = torch.linalg.lstsq(x - centre, y - mean, driver="gelsd").solution
    linear = (new_x - centre) @ slopes + mean
    return {"linear fit": linear, "mean": mean.expand_as(linear)}


def judge_misses(misses: dict[str, Tensor]) -> tuple[dict[str, float], str]:
    """Return each method's rms error, and a verdict on the one called "network".

    To count as better it must win by 5%, and by two standard errors row for row.

    >>> judge_misses({"network": torch.ones(9), "mean": torch.ones(9)})[1]
    'The network is no better than the mean, as far as 9 test rows can tell.'
    """
    errors = {name: miss.square().mean().sqrt().item() for name, miss in misses.items()}
    rival = min((name for name in errors if name != "network"), key=lambda x: errors[x])
    gain = misses[rival].abs() - misses["network"].abs()
    is_clear = gain.mean() > 2 * gain.std() / len(gain) ** 0.5
    if is_clear and errors["network"] < 0.95 * errors[rival]:
        share = errors["network"] / errors[rival]
        return errors, f"The network's error is {share:.0%} of the {rival}'s."
    doubt = f"as far as {len(gain)} test rows can tell"
    return errors, f"The network is no better than the {rival}, {doubt}."


def write_report(
    target: str,
    ranges: dict[str, tuple[float, float]],
    errors: dict[str, float],
    notes: list[str],
) -> str:
    """Put what a fit used, and how it did, into a few lines of text.

    >>> print(write_report("y", {"x": (0, 1)}, {"network": 0.5}, ["A note."]))
    Predicting 'y' from:
      x, 0 to 1
    rms error on the test rows:
      network      0.5
    A note.
    """
    lines = [f"Predicting {target!r} from:"]
    lines += [f"  {name}, {low:g} to {high:g}" for name, (low, high) in ranges.items()]
    lines += ["rms error on the test rows:"]
    lines += [f"  {name:12} {error:.3g}" for name, error in errors.items()]
    lines += [textwrap.fill(note, 79, subsequent_indent="  ") for note in notes]
    return "\n".join(lines)


def draw_fit(
    history: pd.DataFrame, residuals: pd.DataFrame, margin: float, target: str
) -> Figure:
    """Draw the learning curves above the test rows' residuals.

    >>> history = pd.DataFrame({"training": [2, 1], "validation": [2, 1.5]})
    >>> residuals = pd.DataFrame({"prediction": [1, 2], "residual": [0.1, -0.1]})
    >>> plt.close(draw_fit(history, residuals, 0.2, "period"))
    """
    figure, (top, bottom) = plt.subplots(2, figsize=(5.6, 5.6), layout="constrained")
    top.semilogy(history["training"], color=BLUE, label="training rows")
    top.semilogy(history["validation"], "--", color=ORANGE, label="validation rows")
    best = history["validation"].idxmin()
    top.axvline(best, color=GREY, linestyle=":", label="best state")
    top.set(xlabel="step", ylabel="rms error")
    top.set_title("Learning curves")
    top.legend(loc="upper center")
    bottom.axhspan(-margin, margin, color=SHADE)
    bottom.axhline(0, color=INK, linewidth=0.8)
    points = residuals["prediction"], residuals["residual"]
    bottom.plot(*points, "o", color=BLUE, alpha=0.6, rasterized=len(residuals) > 1000)
    bottom.set_xlabel(f"predicted {target}", parse_math=False)
    bottom.set_ylabel("measured − predicted")
    rows = "Test rows" if len(residuals) else "Test rows (not saved)"
    bottom.set_title(f"{rows}, and the 90% interval (shaded)")
    return figure
