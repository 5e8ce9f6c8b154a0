from itertools import islice, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from groundup.lbfgs import Curvature, lbfgs, lbfgs_step


@given(st.integers(1, 8), st.integers(0, 99))
def test_a_step_agrees_with_the_bfgs_formula(memory, seed):
    generator = torch.Generator().manual_seed(seed)
    steps = torch.randn(memory + 1, 5, generator=generator).double()
    gradient, steps = steps[0], steps[1:]
    changes = steps * torch.arange(1, 6)
    identity = torch.eye(5).double()
    inverse = identity * (steps[-1] @ changes[-1]) / (changes[-1] @ changes[-1])
    for s, y in zip(steps, changes, strict=True):
        v = identity - y.outer(s) / (s @ y)
        inverse = v.T @ inverse @ v + s.outer(s) / (s @ y)
    step = lbfgs_step(gradient, steps, changes, (steps @ changes.T).triu())
    torch.testing.assert_close(step, -inverse @ gradient)


@given(st.integers(1, 7), st.integers(1, 20))
def test_curvature_holds_the_latest_steps_and_their_overlaps(most, count):
    steps = torch.randn(count, 5, generator=torch.Generator().manual_seed(count))
    changes, curvature = steps * torch.arange(1, 6), Curvature()
    for step, change in zip(steps, changes, strict=True):
        curvature.remember(step, change, most)
        curvature.remember(step, -change, most)  # a hill, which must be ignored
    kept = len(curvature.steps)
    assert min(count, most // 2 + 1) <= kept <= most
    assert torch.equal(curvature.steps, steps[-kept:])
    expected = (steps[-kept:] @ changes[-kept:].T).triu()
    torch.testing.assert_close(curvature.overlaps, expected)


def test_a_shared_curvature_speeds_up_a_similar_run():
    widths, shared = torch.logspace(0, 3, 8).double(), Curvature()

    def loss_after(count, bottom, curvature):
        w = torch.zeros_like(widths, requires_grad=True)
        steps = lbfgs([w], lambda: widths @ (w - bottom) ** 2, curvature=curvature)
        return list(islice(steps, count))[-1]

    loss_after(30, 1, shared)
    assert loss_after(3, -2, shared) < 0.01 * loss_after(3, -2, None)


def test_finds_the_bottom_of_rosenbrocks_valley():
    a, b = (torch.tensor(x, dtype=float, requires_grad=True) for x in (-1.2, 1.0))
    steps = lbfgs([a, b], lambda: (1 - a) ** 2 + 100 * (b - a**2) ** 2)
    assert all(x > y for x, y in pairwise(islice(steps, 1000)))
    assert [a.item(), b.item()] == pytest.approx([1, 1], abs=1e-4)


def test_stays_put_when_no_step_helps():
    w = torch.zeros(2, requires_grad=True)
    assert list(lbfgs([w], lambda: w @ w)) == [] and w.tolist() == [0, 0]


def test_backs_away_from_a_loss_that_is_not_a_number():
    w = torch.tensor([0.05], requires_grad=True)
    list(islice(lbfgs([w], lambda: (100 * w - w.log()).sum()), 100))
    assert w.item() == pytest.approx(0.01, rel=0.01)
