"""Measure fit_regressor against other regressors, on problems with a known truth.

Run it with ``nox -s bench``. While changing the defaults, pass ``--tuning``, which
leaves the held-out problems unseen.
"""

import argparse
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pandas as pd
import psutil
import torch
from scipy.stats import gmean
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from skorch.callbacks import EarlyStopping
from threadpoolctl import threadpool_limits
from torch import nn

sys.path.insert(0, str(Path(__file__).parents[1]))
from groundup.regression import fit_regressor
from regression_problems import HELD_OUT, TUNING, draw, products

FRESH_ROWS = 5000


def as_table(x):
    return pd.DataFrame(x).add_prefix("x")


def peers(inputs, seed):
    """Return the other regressors, each behind a standardizer for x and for y."""
    torch.manual_seed(seed)
    layers = [nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()]
    models = {
        "skorch": NeuralNetRegressor(
            nn.Sequential(*layers, nn.Linear(64, 1), nn.Flatten(0)),
            optimizer=torch.optim.Adam,
            lr=0.001,
            max_epochs=1000,
            iterator_train__shuffle=True,
            callbacks=[EarlyStopping(patience=10, load_best=True)],
            verbose=0,
        ),
        "MLP": MLPRegressor(random_state=seed),
        "MLP L-BFGS": MLPRegressor(
            solver="lbfgs", activation="tanh", random_state=seed
        ),
        "boosting": HistGradientBoostingRegressor(random_state=seed),
    }
    return {
        name: TransformedTargetRegressor(
            make_pipeline(StandardScaler(), model),
            transformer=StandardScaler(),
            check_inverse=False,
        )
        for name, model in models.items()
    }


def timed(function, *args, **kwargs):
    start = time.process_time()
    return function(*args, **kwargs), time.process_time() - start


def rms(difference):
    return np.sqrt(np.mean(np.square(difference)))


def run_ours(problem, seed):
    x, y, _ = draw(problem, problem[1], seed)
    new_x, new_y, truth = draw(problem, FRESH_ROWS, 1000 + seed)
    table = as_table(x).assign(y=y)
    model, seconds = timed(fit_regressor, table, "y", seed=seed, verbose=False)
    answer = model.predict(as_table(new_x))
    covered = (answer.lower <= new_y) & (new_y <= answer.upper)
    return {
        "groundup": rms(answer.prediction - truth),
        "groundup s": seconds,
        "coverage": covered[~answer.outside].mean(),
    }


def run_peers(problem, seed):
    x, y, _ = draw(problem, problem[1], seed)
    new_x, _, truth = draw(problem, FRESH_ROWS, 1000 + seed)
    result = {}
    for name, peer in peers(problem[2], seed).items():
        _, result[f"{name} s"] = timed(peer.fit, np.float32(x), np.float32(y))
        result[name] = rms(peer.predict(np.float32(new_x)) - truth)
    return result


def seeds_for(problem):
    return range(1, 6 if problem[1] <= 1000 else 3 if problem[1] <= 5000 else 2)


def measure(problem):
    runs = pd.DataFrame(
        run_ours(problem, seed) | run_peers(problem, seed)
        for seed in seeds_for(problem)
    )
    return runs.apply(gmean).to_dict() | {
        "coverage": runs.coverage.mean(),
        "problem": problem[0].__name__,
        "rows": problem[1],
        "inputs": problem[2],
        "held out": problem in HELD_OUT,
    }


def print_ratios(results):
    print(f"{'geometric mean':28}{'all':>7}{'tuning':>8}{'held out':>10}  target")
    for label, ratio, target, low, high in [
        ("error / skorch", results.groundup / results.skorch, "<= 0.5", 0, 0.5),
        ("error / MLP", results.groundup / results.MLP, "<= 0.5", 0, 0.5),
        ("error / MLP L-BFGS", results.groundup / results["MLP L-BFGS"], "<= 0.67", 0, 2 / 3),
        ("error / boosting", results.groundup / results.boosting, "none", 0, np.inf),
        ("speed / skorch", results["skorch s"] / results["groundup s"], ">= 5", 5, np.inf),
        ("coverage", results.coverage, "0.87 to 0.95", 0.87, 0.95),
    ]:  # fmt: skip
        halves = ratio.groupby(results["held out"]).agg(gmean).reindex([False, True])
        verdict = "" if low <= gmean(ratio) <= high else ": MISSED"
        print(
            f"{label:28}{gmean(ratio):7.2f}{halves[False]:8.2f}{halves[True]:10.2f}"
            f"  {target}{verdict}"
        )


def warm_up():
    """Use one thread, and pay for the lazy imports before any clock starts."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    run_ours(TUNING[0], 0)


def cost(rows):
    """Return one fit's CPU seconds, steps and peak extra MB, in a fresh process."""
    warm_up()
    x, y, _ = draw((products, rows, 20, 0.1), rows, 1)
    table, process, done = as_table(x).assign(y=y), psutil.Process(), Event()
    sizes = [process.memory_info().rss]

    def watch():
        while not done.wait(0.01):
            sizes.append(process.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    model, seconds = timed(fit_regressor, table, "y", verbose=False)
    done.set()
    return seconds, model.history.index[-1], (max(sizes) - sizes[0]) / 1e6


def print_growth():
    print("   rows   CPU s   steps   ms per 1,000 rows   peak MB   MB per 1,000 rows")
    spawn, sizes = multiprocessing.get_context("spawn"), [10**n for n in (3, 4, 5, 6)]
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for rows, (seconds, steps, megabytes) in zip(
            sizes, pool.map(cost, sizes), strict=True
        ):
            print(
                f"{rows:7}{seconds:8.2f}{steps:8}{1e6 * seconds / rows:20.0f}"
                f"{megabytes:10.0f}{1000 * megabytes / rows:20.2f}"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="skip HELD_OUT")
    problems = TUNING if parser.parse_args().tuning else TUNING + HELD_OUT
    warm_up()
    run_peers(TUNING[0], 0)
    results = pd.DataFrame(map(measure, problems)).set_index("problem")
    names = ["groundup", *peers(1, 0)]
    print("rms error against the truth, as a share of the truth's spread")
    print(results[["rows", "inputs", "held out", *names]].round(4).to_string())
    print("\nCPU seconds for one fit, and the 90% interval's coverage")
    print(results[[*(f"{name} s" for name in names), "coverage"]].round(3).to_string())
    print()
    print_ratios(results)
    wins = results.index[results.boosting < results.groundup]
    print("Gradient boosting wins on:", ", ".join(wins) or "none", end="\n\n")
    print_growth()


if __name__ == "__main__":
    main()
