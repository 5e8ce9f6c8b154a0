"""L-BFGS for small networks, where ``torch.optim.LBFGS`` spends its time in Python."""

from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor
from torch.linalg import solve_triangular
from torch.nn.functional import normalize
from torch.nn.utils import parameters_to_vector, vector_to_parameters


def lbfgs_step(
    gradient: Tensor, steps: Tensor, changes: Tensor, overlaps: Tensor
) -> Tensor:
    """Return the step to the bottom of the bowl that the recent steps suggest.

    Each row of ``steps`` is an earlier step, oldest first, and the same row of
    ``changes`` is how it changed the gradient. ``overlaps`` is the upper triangle of
    ``steps @ changes.T``. With it, each of the method's usual two loops over those
    rows becomes one triangular solve.

    >>> steps, changes = torch.tensor([[1.0]]), torch.tensor([[2.0]])  # the loss is w²
    >>> lbfgs_step(torch.tensor([6.0]), steps, changes, steps @ changes.T)  # at w = 3
    tensor([-3.])
    """
    if len(steps) == 0:  # nothing is known yet, so take a short step downhill
        return -0.1 * normalize(gradient, dim=0)
    first = solve_triangular(overlaps, (steps @ gradient)[:, None], upper=True)[:, 0]
    rate = overlaps[-1, -1] / changes[-1].square().sum()  # for untried directions
    rest: Tensor = rate * (gradient - first @ changes)
    unmet = overlaps.diagonal() * first - changes @ rest
    second: Tensor = solve_triangular(overlaps.T, unmet[:, None], upper=False)[:, 0]
    return -(rest + second @ steps)


class Curvature:
    """The recent steps, and how each changed the gradient: all that L-BFGS knows.

    >>> curvature = Curvature()
    >>> curvature.remember(torch.tensor([1.0]), torch.tensor([2.0]), most=100)
    >>> curvature.overlaps
    tensor([[2.]])
    """

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        """Start again from nothing."""
        self.steps = self.changes = self.overlaps = torch.empty(0, 0)

    def remember(self, step: Tensor, change: Tensor, most: int) -> None:
        """Add one step. Once there are ``most``, the older half make way for it."""
        if not (step @ change).item() > 1e-10:  # only a bowl's upward curve is of use
            return
        n = len(self.steps)
        if n == 0:  # set room aside, as growing a tensor means copying it
            self._rows = step.new_empty(2, most, len(step))
            self._products = step.new_zeros(most, most)
        elif n == most:
            n //= 2
            self._rows[:, :n] = self._rows[:, most - n :]
            self._products[:n, :n] = self._products[most - n :, most - n :]
        self.steps, self.changes = self._rows[:, : n + 1]
        self.steps[n], self.changes[n] = step, change
        self.overlaps = self._products[: n + 1, : n + 1]
        self.overlaps[:, n] = self.steps @ change  # only this column is new


def lbfgs(
    parameters: Iterable[Tensor],
    closure: Callable[[], Tensor],
    memory: int = 200,
    curvature: Curvature | None = None,
) -> Iterator[float]:
    """Take one step each time it is asked for the next loss, until no step helps.

    ``closure`` computes the loss from the parameters, which are changed in place. Runs
    on similar losses can share one ``curvature``, so that none has to learn it afresh.

    >>> w = torch.zeros(1, requires_grad=True)
    >>> losses = list(lbfgs([w], lambda: (w - 3).square().sum()))
    >>> round(w.item(), 3)
    3.0
    """
    parameters, past = list(parameters), curvature or Curvature()
    position = parameters_to_vector(parameters).detach()
    vector_to_parameters(position, parameters)  # they now share this vector's memory

    def gradient_of(loss: Tensor) -> Tensor:
        return torch.cat([g.flatten() for g in torch.autograd.grad(loss, parameters)])

    loss = closure()
    lowest, gradient = loss.item(), gradient_of(loss)
    while True:
        start = position.clone()
        step = lbfgs_step(gradient, past.steps, past.changes, past.overlaps)
        for _ in range(10):  # shorten the step until it lowers the loss
            torch.add(start, step, out=position)
            if (loss := closure()).item() < lowest:
                break
            step *= 0.3
        else:
            position.copy_(start)
            if len(past.steps) == 0:
                return
            past.forget()  # it was misleading, so try again without it
            continue
        before, lowest, gradient = gradient, loss.item(), gradient_of(loss)
        past.remember(step, gradient - before, memory)
        yield lowest
