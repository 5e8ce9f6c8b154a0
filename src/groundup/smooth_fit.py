"""A small network for tables, trained with L-BFGS and stopped early."""

import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice, repeat
from time import process_time

import torch
from torch import Tensor, nn

from groundup.lbfgs import Curvature, lbfgs
from groundup.metrics import rms_error
from groundup.training import predict

LONG_TABLE = 16_384  # training rows


def table_network(inputs: int, seed: int, steepness: float = 1) -> nn.Sequential:
    """Return a new network, leaving the global random numbers as they were.

    >>> table_network(inputs=3, seed=0)(torch.zeros(5, 3)).shape
    torch.Size([5, 1])
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        first = nn.Linear(inputs, 32)
        rest = [nn.SiLU(), nn.Linear(32, 12), nn.SiLU(), nn.Linear(12, 1)]
    with torch.no_grad():  # a few steep units help with a law that wiggles
        first.weight[:8] *= steepness
        first.bias[:8] *= steepness
    return nn.Sequential(first, *rest).float()


def penalized_loss(
    network: nn.Module, x: Tensor, y: Tensor, rows: int | None = None
) -> Callable[[], Tensor]:
    """Return a closure that computes the network's loss on these rows.

    It is the logarithm of the mean squared error, plus penalties on the weights. If
    the rows are a sample, ``rows`` says how many they stand for.

    >>> x = torch.linspace(-1, 1, 50).unsqueeze(1)
    >>> network = table_network(inputs=1, seed=0)
    >>> _ = list(islice(lbfgs(network.parameters(), penalized_loss(network, x, x)), 20))
    >>> rms_error(predict(network, x), x) < 0.1
    True
    """
    weights = list(network.parameters())  # the first has shape (units, inputs)
    blocks = x.split(2048)  # these fit in the processor's cache, so they go faster

    def closure() -> Tensor:
        every = torch.cat([weight.flatten() for weight in weights])
        size = every @ every
        use_of_inputs = (weights[0].square().sum(dim=0) + 0.001).log().sum()
        penalty = (0.3 * size + 10 * use_of_inputs) / max(rows or len(x), 300)
        prediction = torch.cat([network(block) for block in blocks])
        return (nn.functional.mse_loss(prediction, y) + 1e-10).log() + penalty

    return closure


def train_in_rounds(
    network: nn.Module, x: Tensor, y: Tensor, curvature: Curvature
) -> Iterator[float]:
    """Yield the training rows' rms error at the start, and after every ten steps.

    >>> x = torch.linspace(-1, 1, 50).unsqueeze(1)
    >>> rounds = train_in_rounds(table_network(inputs=1, seed=0), x, x, Curvature())
    >>> next(rounds) > 5 * next(rounds)
    True
    """
    is_long, generator = len(x) > LONG_TABLE, torch.Generator().manual_seed(0)
    used_x, used_y = x, y
    for count in chain([0], repeat(10)):  # 0, 10, 10, 10, ...
        if is_long:
            sample = torch.randint(len(x), (LONG_TABLE // 2,), generator=generator)
            used_x, used_y = x[sample], y[sample]
        if is_long or count == 0:
            closure = penalized_loss(network, used_x, used_y, rows=len(x))
            steps = lbfgs(network.parameters(), closure, curvature=curvature)
        list(islice(steps, count))  # take that many steps
        yield rms_error(predict(network, used_x), used_y)


def train_until_best(
    network: nn.Module,
    train: tuple[Tensor, Tensor],
    val: tuple[Tensor, Tensor],
    verbose: bool = False,
    curvature: Curvature | None = None,
) -> Tensor:
    """Train until validation stops improving, and go back to the best state.

    Returns the rms errors on both sets of rows, at the start and every ten steps.

    >>> x = torch.linspace(-1, 1, 50).unsqueeze(1)
    >>> rows = (x[::2], x[::2] ** 2), (x[1::2], x[1::2] ** 2)
    >>> errors = train_until_best(table_network(inputs=1, seed=0), *rows)
    >>> bool(errors[:, 1].min() < 0.02)
    True
    """
    rounds = train_in_rounds(network, *train, curvature or Curvature())
    train_rms, val_rms, last_report = [], [], process_time()
    for step in range(0, 1001, 10):
        train_rms.append(next(rounds))
        val_rms.append(rms_error(predict(network, val[0]), val[1]))
        if step == 0 or val_rms[-1] < min(val_rms[:-1]):
            best_state = {k: v.clone() for k, v in network.state_dict().items()}
        # Samples make the error jitter, and a poor fit may be on a plateau.
        patience = 15 if len(train[0]) > LONG_TABLE or min(val_rms) > 0.4 else 4
        earlier, lately = val_rms[:-patience], val_rms[-patience:]
        if step >= 60 and earlier and min(lately) > 0.998 * min(earlier):
            break
        if verbose and process_time() > last_report + 5:  # seconds
            progress = f"validation error {val_rms[-1]:.1%} of the target's spread"
            print(f"step {step} of at most 1000: {progress}", file=sys.stderr)
            last_report = process_time()
    network.load_state_dict(best_state)
    return torch.tensor([train_rms, val_rms]).T  # (checks, 2)
