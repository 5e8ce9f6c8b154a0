"""
How large a step can you take?
==============================

A learning rate that is too low wastes time, and one that is too high blows up. For a
straight-line fit you can calculate the highest rate that works. Momentum, Adam,
schedules, clipping and L-BFGS are all ways of coping with that limit.

.. cover::

We predict the limit, {{ limit:.3f }}, before taking a single step, and then test it.
After that we write the popular optimizers by hand, a few lines each, check them against
PyTorch's, and race them on a network.

:You will learn to: explain why a loss explodes, choose an optimizer and its learning
   rate, and use schedules, gradient clipping and L-BFGS
:Read first: :doc:`/lessons/pendulum/pendulum_period`, and the mini-batches of
   :doc:`/lessons/pendulum/pendulum_variations`
:Reading time: 35 minutes
"""

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from groundup.exercises import expect, grade, without
from groundup.metrics import mean_squared_error, rms_error
from groundup.pendulum import measure_pendulum
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, SHADE, use_style
from groundup.scaling import Standardizer
from groundup.training import predict, train_step

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A loss that you can see
# -----------------------
# Go back to the first model of :doc:`/lessons/pendulum/pendulum_period`: the line
# :math:`a + b\,\theta` through the pendulum's periods, with :math:`\theta` in radians.
# It has two parameters, so we can draw its loss as a map. And least squares gives the
# best line directly, so we know where every optimizer ought to end up.
#
# We put a column of ones beside :math:`\theta`, which makes the line a matrix product.
# We also work in ``float64``, so that rounding stays far below anything that we
# measure.

noise = 0.01  # s
train_x, train_y, val_x, val_y = measure_pendulum(noise)
theta, periods = torch.deg2rad(train_x).double(), train_y[:, 0].double()
columns = torch.cat([torch.ones_like(theta), theta], dim=1)  # (160, 2)


def line_loss(line):
    return mean_squared_error(columns @ line, periods)  # line holds a and b


start = torch.tensor([2.0, 0.0], dtype=torch.float64)
best = torch.linalg.lstsq(columns, periods).solution
print(f"start: a {start[0]:.3f}, b {start[1]:.3f}, loss {line_loss(start):.4f} s²")
print(f"best:  a {best[0]:.3f}, b {best[1]:.3f}, loss {line_loss(best):.4f} s²")

# %%
# Predict the limit
# -----------------
# In :doc:`/lessons/first_steps/linear_fit` we found the limit by trial: past it, the
# loss shoots up like a cliff. To calculate it, think first of one parameter at a
# distance :math:`d` from the bottom of a parabola, :math:`\lambda d^2 / 2`. The second
# derivative :math:`\lambda` is the **curvature** (no relation to weight decay's
# :math:`\lambda`). The gradient is :math:`\lambda d`, so a step at learning rate
# :math:`\eta` does this:
#
# .. math:: d \;\to\; d - \eta \lambda d = (1 - \eta\lambda)\, d.
#
# Every step multiplies the distance by the same factor. At :math:`\eta = 1/\lambda` the
# factor is 0, and one step lands on the bottom. At a higher rate the step overshoots,
# and the parameter hops from side to side. Once :math:`\eta` passes :math:`2/\lambda`,
# each hop ends further out than the last. That rate is the **stability limit**.
#
# With several parameters the second derivatives form a matrix, the **Hessian**. Our
# loss is a bowl with oval contours. Along each axis of the oval it is a separate
# parabola, and the curvatures of those parabolas are the Hessian's *eigenvalues*. You
# don't need to know how to find either the matrix or its eigenvalues: PyTorch does both.

hessian = torch.autograd.functional.hessian(line_loss, start)  # (2, 2)
gentle, steep = torch.linalg.eigvalsh(hessian)  # smallest first
limit = 2 / steep

print(f"curvatures {gentle:.3f} and {steep:.3f}")
print(f"stability limit {limit:.3f}")

# %%
# One learning rate has to serve both directions, so the steep one sets the limit.
#
# .. check:: (hessian - 2 * columns.T @ columns / len(columns)).abs().max() < 1e-10
#
# Walk over it
# ------------
# ``torch.optim.SGD`` takes exactly the step above. (Its name, *stochastic gradient
# descent*, refers to the random mini-batches that it is often given. For now it gets
# all the rows.) This function runs any optimizer and records where it has been. Even
# the best line has some loss, so we score a path by its *excess* over that.


def walk(optimizer_class, steps, **settings):
    line = start.clone().requires_grad_()
    optimizer = optimizer_class([line], **settings)
    path = [start]
    for _ in range(steps):
        optimizer.zero_grad()
        line_loss(line).backward()
        optimizer.step()
        path.append(line.detach().clone())
    return torch.stack(path)  # (steps + 1, 2)


def excess(path):
    return ((path - best) @ columns.T).square().mean(dim=-1)  # loss - lowest loss


# %%
# Now draw 30 steps on the map of the loss, at a rate a little under the limit.
#
# .. check:: abs(excess(start) - (line_loss(start) - line_loss(best))) < 1e-12


def draw_map(axes):
    a, b = torch.linspace(1.4, 2.4, 61), torch.linspace(-0.1, 0.7, 61)
    height = excess(torch.cartesian_prod(a, b).double()).reshape(61, 61).T
    levels = [0.001, 0.004, 0.016, 0.064, 0.256]
    axes.contour(a, b, height, levels, colors=GREY, linewidths=0.6)
    axes.plot(*best, "*", color=INK, markersize=12, zorder=3)
    axes.text(2.02, -0.04, "start", color=INK)
    axes.set(xlim=(1.4, 2.4), ylim=(-0.1, 0.7), xlabel="a (s)", ylabel="b (s/rad)")


def try_rate(rate):
    path = walk(torch.optim.SGD, 30, lr=rate)
    print(f"rate {rate:.2f}: excess loss {excess(path[-1]):.1e} s²")
    _, axes = plt.subplots()
    draw_map(axes)
    axes.plot(*path.T, "o-", color=BLUE if rate < limit else ORANGE, linewidth=1)
    axes.set_title(f"{rate / limit:.0%} of the limit; the star is the best line")
    plt.show()


try_rate(0.38)

# %%
# .. description:: Contours of the loss form a long, narrow valley with the best line at
#    its centre. Well under the limit, the path drops into the valley and creeps along
#    it. Just under, it zigzags across the valley in shrinking hops. Above the limit the
#    hops grow.
# .. slider:: try_rate
#    :over: [0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.34, 0.36, 0.38, 0.39, 0.4, 0.41, 0.42, 0.43, 0.45]
#    :label: Learning rate
#
# The bowl is really a valley. At a rate of 0.38 the path hops across it, in the steep
# direction, while it drifts along it, in the gentle one. At 0.1 there are no hops, but
# 30 steps are too few to arrive. At 0.42 the hops grow.
#
# .. check:: (walk(torch.optim.SGD, 6, lr=0.38)[:, 0].diff().sign().diff() != 0).all()
# .. check:: 0.1 < 1 / steep and (walk(torch.optim.SGD, 30, lr=0.1)[-1] - best).norm() > 0.1
# .. check:: 0.38 < limit < 0.42 and excess(walk(torch.optim.SGD, 30, lr=0.42)[-1]) > excess(start)
#
# The formula predicts more than the position of the cliff. Split the starting distance
# between the two axes of the oval, multiply each part by its own factor 50 times, and
# you have the loss after 50 steps at any rate. ``torch.linalg.eigh`` gives the
# directions of those axes as well as their curvatures.

rates = torch.arange(0.01, 0.465, 0.015, dtype=torch.float64)
ends = [walk(torch.optim.SGD, 50, lr=rate.item())[-1] for rate in rates]
measured = excess(torch.stack(ends))

curvatures, directions = torch.linalg.eigh(hessian)
factors = 1 - rates.unsqueeze(1) * curvatures  # (rates, 2)
distances = ((start - best) @ directions) * factors**50  # along each axis
predicted = (curvatures * distances**2 / 2).sum(dim=1)  # two parabolas, added up

# %%
# Here is that prediction, against the real runs.

figure, axes = plt.subplots()
axes.axvspan(limit, 0.47, color=SHADE)
axes.axhline(excess(start), color=GREY, linestyle=":", linewidth=1)
axes.semilogy(rates, predicted, "--", color=INK, linewidth=1, label="predicted")
axes.semilogy(rates, measured, "o", color=BLUE, label="measured")
axes.text(0.15, 0.25, "before any step", color=GREY)
axes.text(limit - 0.005, 1e5, f"limit 2/λ = {limit:.3f}", color=INK, ha="right")
axes.set(
    xlabel="learning rate", ylabel="excess loss after 50 steps (s²)", xlim=(0, 0.47)
)
axes.legend(loc="upper left")
plt.show()

# %%
# .. description:: Excess loss after 50 steps against learning rate, on a logarithmic
#    scale. The measured dots lie on the predicted curve. It falls steadily as the rate
#    rises, turns just short of the limit of {{ limit:.2f }}, and shoots up by many
#    powers of ten beyond it.
#
# The best of these rates is {{ rates[measured.argmin()] / limit:.0%}} of the limit, and
# a rate {{ rates[-1] / limit - 1:.0%}} over the limit multiplies the starting loss by
# more than a billion. That is the awkward thing about learning rates: the best one is
# very close to one that diverges. When a loss grows steadily until it reads ``inf`` and
# then ``nan``, you are looking at the right-hand side of this figure.
#
# .. check:: (measured / predicted - 1).abs().max() < 1e-6
# .. check:: ((measured > excess(start)) == (rates > limit)).all()
# .. check:: 0.85 < rates[measured.argmin()] / limit < 1 and measured[-1] > 1e9 * line_loss(start)
#
# Even at the best rate, progress along the valley is slow, because the rate is capped
# by a direction {{ steep / gentle:.0f }} times as curved. That ratio is the **condition
# number**, and the steps that gradient descent needs grow in proportion to it.
# Standardizing the inputs makes the bowl rounder, which is why it helps so much. But a
# network's loss has narrow valleys even then, so we need better ways to walk.
#
# Momentum
# --------
# Across the valley, successive gradients point in opposite directions. Along it, they
# agree. So keep a running sum of gradients, in which old ones fade by a factor
# :math:`\beta` at each step, and follow that: the hops cancel and the drift adds up.
# This is **momentum**, and the running sum is called the *velocity*.


def gradient_at(line):
    line = line.clone().requires_grad_()
    line_loss(line).backward()
    return line.grad


line, velocity = start.clone(), torch.zeros_like(start)
for _ in range(30):
    velocity = 0.5 * velocity + gradient_at(line)  # beta = 0.5
    line -= 0.3 * velocity

plain_path = walk(torch.optim.SGD, 30, lr=0.3)
momentum_path = walk(torch.optim.SGD, 30, lr=0.3, momentum=0.5)
momentum_gap = (line - momentum_path[-1]).abs().max()
print("by hand agrees with torch.optim:", bool(momentum_gap < 1e-12))
print(f"excess loss without momentum {excess(plain_path[-1]):.1e} s²")
print(f"excess loss with momentum    {excess(momentum_path[-1]):.1e} s²")

# %%
# Those two lines in the loop are all that ``momentum=`` does. With the same rate and
# the same 30 gradients, the excess loss is
# {{ excess(plain_path[-1]) / excess(momentum_path[-1]):,.0f }} times smaller. Narrower
# valleys want a longer memory, and for networks the usual :math:`\beta` is 0.9.
#
# .. check:: momentum_gap < 1e-12
# .. check:: excess(momentum_path[-1]) < 1e-3 * excess(plain_path[-1])
#
# Adam
# ----
# Adam keeps two running averages for each parameter: of its gradient, which is momentum
# again, and of its squared gradient. It steps by the first over the square root of the
# second. Both averages begin at zero, so early on they are too small, by a known factor
# that it divides out.

line = start.clone()
mean, mean_square = torch.zeros_like(start), torch.zeros_like(start)
for step in range(1, 31):
    gradient = gradient_at(line)
    mean = 0.9 * mean + 0.1 * gradient
    mean_square = 0.999 * mean_square + 0.001 * gradient**2
    direction = mean / (1 - 0.9**step)  # make up for the start at zero
    size = (mean_square / (1 - 0.999**step)).sqrt()
    line -= 0.1 * direction / (size + 1e-8)  # 1e-8: never divide by zero

adam_path = walk(torch.optim.Adam, 30, lr=0.1)
adam_gap = (line - adam_path[-1]).abs().max()
first_move = adam_path[1] - start
print("by hand agrees with torch.optim:", bool(adam_gap < 1e-12))
print("first gradient:", gradient_at(start).numpy().round(3))
print("first move:    ", first_move.numpy().round(3))

# %%
# The two gradients differ, yet both parameters moved by the learning rate. Dividing a
# gradient by its own size cancels its units, so Adam's rate means something different
# from SGD's: it is *roughly the furthest that a parameter moves in one step*. A huge
# gradient does not cause a huge step, and a parameter with a tiny gradient is not left
# behind.
#
# .. check:: adam_gap < 1e-12 and (first_move - 0.1).abs().max() < 1e-6
# .. check:: gradient_at(start)[1] / gradient_at(start)[0] > 1.3
#
# .. note:: The velocity and the two averages are the optimizer's memory. Make the
#    optimizer once, outside the loop, or it forgets them at every step. The AdamW of
#    :doc:`/lessons/evaluation/regularization` is this same loop, with one more line that
#    shrinks the parameters.
#
# A race on a network
# -------------------
# A network's curvature changes as it learns, so no single calculation gives its limit.
# We find it by trial: short runs from the same start, at rates about a factor of three
# apart. That is also the only fair way to compare optimizers, since each has its own
# best rate. The network is the pendulum's, on standardized data.

scale_x, scale_y = Standardizer(train_x), Standardizer(train_y)
inputs, targets = scale_x(train_x), scale_y(train_y)


def new_network():
    torch.manual_seed(0)  # every runner starts from the same place
    return nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))


def val_error(network):
    return rms_error(scale_y.undo(predict(network, scale_x(val_x))), val_y)  # s


def trial(optimizer_class, **settings):
    network = new_network()
    optimizer = optimizer_class(network.parameters(), **settings)
    try:
        for _ in range(200):
            train_step(network, optimizer, inputs, targets)
    except FloatingPointError:  # train_step refuses a loss of inf or nan
        return float("inf")
    return val_error(network)


# %%
# Three optimizers at six rates make 18 runs.

trial_rates = torch.tensor([0.001, 0.003, 0.01, 0.03, 0.1, 0.3], dtype=torch.float64)
runners = [
    ("SGD", torch.optim.SGD, {}, PURPLE, "s-"),
    ("momentum 0.9", torch.optim.SGD, {"momentum": 0.9}, GREEN, "^-"),
    ("Adam", torch.optim.Adam, {}, BLUE, "o-"),
]
race = {}
for name, kind, settings, _, _ in runners:
    errors = [trial(kind, lr=rate, **settings) for rate in trial_rates.tolist()]
    race[name] = torch.tensor(errors)
    best_rate = trial_rates[race[name].argmin()]
    print(f"{name:12} best {min(errors):.4f} s at rate {best_rate:g}")

# %%
# The best scores don't show how much the rate matters, so draw them all. A run that
# ends more than 1 s out has blown up, and gets a cross at the top.

figure, axes = plt.subplots()
for place, (name, _, _, colour, style) in enumerate(runners):
    sane = race[name] < 1
    axes.loglog(trial_rates[sane], race[name][sane], style, color=colour, label=name)
    for rate in trial_rates[~sane]:
        axes.plot(rate, 0.34 + 0.08 * place, "x", color=colour, markersize=8)
axes.axhline(noise, color=INK, linestyle="--", linewidth=1)
axes.text(0.001, 0.0107, "stopwatch noise", color=INK)
axes.text(0.26, 0.36, "blew up", color=INK, ha="right")
axes.set(xlabel="learning rate", ylabel="validation rms error (s)")
axes.set_xticks(trial_rates, [f"{rate:g}" for rate in trial_rates])
axes.set_yticks([0.01, 0.03, 0.1, 0.3], ["0.01", "0.03", "0.1", "0.3"])
axes.legend(loc="upper left")
plt.show()

# %%
# .. description:: Validation error after 200 steps against learning rate, for three
#    optimizers. All improve as the rate rises, up to 0.1. SGD stays well above the
#    noise, momentum is at or near it from 0.03 to 0.1, and Adam is at or near it
#    from 0.01 to 0.1. At 0.3, SGD and momentum blow up, and Adam ends at
#    {{ race["Adam"][-1]:.2f }} s.
#
# The shape is the one that we predicted for the line: better and better, and then a
# cliff. Plain SGD meets the cliff before it reaches the noise. Momentum comes close to
# the noise over a threefold range of rates, and Adam over a tenfold one. At 0.3, Adam's
# result is a matter of luck and may be poor, but it does not blow up. That tolerance,
# more than speed, is why this course uses it. For your own problem, run such a *sweep*
# of rates and take about a third of the highest rate that works.
#
# .. check:: race["SGD"].min() > 1.25 * noise and race["SGD"][-1] > 1 and race["momentum 0.9"][-1] > 1
# .. check:: race["momentum 0.9"][3:5].max() < 1.25 * noise < race["momentum 0.9"][:3].min()
# .. check:: race["Adam"][2:5].max() < 1.25 * noise and race["Adam"][-1] < 1
# .. check:: all((errors[:5].diff() < 0.1 * noise).all() for errors in race.values())
#
# Schedules: slow down to arrive
# ------------------------------
# So far each gradient came from all the rows. A mini-batch gives only an estimate, and
# even at the exact minimum that estimate is not zero. So the parameters never settle:
# they jitter about the minimum, and more so at a higher rate. A high rate gets near the
# minimum sooner, and a low one settles closer to it.
#
# A **learning rate schedule** gives you both, by lowering the rate as the run goes on.
# A common one follows half a cosine wave down to zero, over ``T_max`` calls of its
# ``step()``. We try it on the line, with batches of 8 rows.

loader = DataLoader(TensorDataset(columns, periods), batch_size=8, shuffle=True)
epochs = 30


def walk_in_batches(length=None):
    torch.manual_seed(0)
    line = start.clone().requires_grad_()
    optimizer = torch.optim.SGD([line], lr=0.2)
    if length:
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=length)
    path, used = [], []
    for _ in range(epochs):
        for x, y in loader:
            used.append(optimizer.param_groups[0]["lr"])  # the current rate
            optimizer.zero_grad()
            mean_squared_error(x @ line, y).backward()
            optimizer.step()
            if length:
                scheduler.step()  # after the optimizer's step
            path.append(line.detach().clone())
    return torch.tensor(used), excess(torch.stack(path))


# %%
# We run it three ways: without a schedule, with one as long as the run, and with a
# common slip, ``T_max=epochs`` for a scheduler that is called after every batch.

constant_rate, constant = walk_in_batches()
cosine_rate, cosine = walk_in_batches(epochs * len(loader))
slipped_rate, slipped = walk_in_batches(epochs)

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(5.6, 4.8))
print("excess loss in the last epoch")
for name, used, losses, colour, style in [
    ("constant", constant_rate, constant, BLUE, "--"),
    ("T_max=epochs", slipped_rate, slipped, ORANGE, ":"),
    ("cosine", cosine_rate, cosine, GREEN, "-"),
]:
    by_epoch = losses.reshape(epochs, -1).mean(dim=1)
    top.plot(torch.arange(len(used)) / len(loader), used, style, color=colour)
    bottom.semilogy(range(1, epochs + 1), by_epoch, style, color=colour, label=name)
    print(f"{name:13} {by_epoch[-1]:.1e} s²")
top.set(ylabel="learning rate")
bottom.set(xlabel="epoch", ylabel="excess loss (s²)")
bottom.legend(loc="lower left")
plt.show()

# %%
# .. description:: Above, the three learning rates: one constant, one falling smoothly
#    to zero, and one swinging between zero and its full value ten times. Below, the
#    excess loss. Only the run with the smoothly falling rate keeps improving to the
#    end.
#
# At a constant rate, the run stops improving after a few epochs. With the schedule, its
# last epoch is more than a hundred times closer to the lowest loss. The slip raises no
# error: a scheduler only counts calls, and after ``T_max`` of them the cosine climbs
# back up. Whenever you add a schedule, plot the rate.
#
# .. check:: 0.3 < constant[-200:].mean() / constant[100:300].mean() < 3
# .. check:: cosine[-20:].mean() < constant[-20:].mean() / 100 and cosine_rate[-1] < 1e-4
# .. check:: slipped_rate[epochs] < 1e-6 and slipped_rate[2 * epochs] > 0.19
# .. check:: slipped[-20:].mean() > 10 * cosine[-20:].mean()
#
# Large networks often begin with a **warm-up** as well, in which the rate rises from
# near zero over the first steps; ``torch.optim.lr_scheduler.OneCycleLR`` does both the
# rise and the fall. If you don't know how long the run will be, its neighbour
# ``ReduceLROnPlateau`` lowers the rate whenever the validation loss that you hand it
# has stalled.
#
# Clipping: survive a steep wall
# ------------------------------
# Some losses are gentle near the answer and enormously steep elsewhere. Fit the growth
# law :math:`e^{kt}` to data made with :math:`k = 0.5`, starting from a guess of 2. A
# rate that suits the bottom of this loss is far over the limit on its wall.
#
# **Gradient clipping** puts a cap on the gradient's length, or *norm*. A longer
# gradient is scaled down, and keeps its direction. The call goes between ``backward()``
# and ``step()``.

times = torch.linspace(0, 4, 41)


def fit_growth(max_norm=None):
    k = torch.tensor(2.0, requires_grad=True)
    optimizer = torch.optim.SGD([k], lr=0.005)
    history = []
    for _ in range(60):
        optimizer.zero_grad()
        mean_squared_error((k * times).exp(), (0.5 * times).exp()).backward()
        gradient = k.grad.item()
        if max_norm:
            nn.utils.clip_grad_norm_([k], max_norm)  # or network.parameters()
        optimizer.step()
        history.append((gradient, k.item()))
    return torch.tensor(history)  # (60, 2)


unclipped, clipped = fit_growth(), fit_growth(max_norm=10)
print("          no clipping    clipped to 10")
print("step  gradient      k   gradient     k")
for step in [1, 2, 20, 60]:
    (gradient, k), (other_gradient, other_k) = unclipped[step - 1], clipped[step - 1]
    print(f"{step:4}{gradient:10.0f}{k:7.0f}{other_gradient:11.0f}{other_k:6.2f}")

# %%
# Without clipping, the first step throws :math:`k` to {{ unclipped[0, 1]:,.0f }}. Out
# there the exponential has vanished, the gradient is zero, and the fit is dead, with no
# ``nan`` to tell you. With clipping, no step is longer than the rate times the cap.
# (The table shows each gradient before it is clipped.) The fit walks down the wall, and
# at the bottom, where gradients are under the cap, it finishes as ordinary gradient
# descent at :math:`k` = {{ clipped[-1, 1]:.3f }}.
#
# .. check:: unclipped[0, 1] < -1000 and unclipped[-1, 1] == unclipped[0, 1] and unclipped[-1, 0] == 0
# .. check:: abs(clipped[-1, 1] - 0.5) < 1e-4 and clipped[:, 1].diff().abs().max() < 0.0501
#
# Networks that read sequences have such walls, and are routinely clipped.
# ``nn.utils.clip_grad_norm_`` returns the norm that it found, so you can record it in a
# healthy run and set the cap somewhat above its usual value.
#
# L-BFGS: measure the curvature
# -----------------------------
# If we knew the Hessian, we could give each direction its own perfect rate,
# :math:`1/\lambda`. That is Newton's method, and it solves the line in one step. A
# large network's Hessian would not fit in memory, but **L-BFGS** estimates its effect
# from the way the gradient changed over recent steps. A *line search* then tries step
# lengths until it finds a good one, so there is no rate to tune. That is why we used it
# in :doc:`/lessons/evaluation/your_own_data`.
#
# .. check:: (start - torch.linalg.solve(hessian, gradient_at(start)) - best).abs().max() < 1e-10
#
# Since it needs the loss at places of its own choosing, you hand it a **closure**: a
# function that clears the gradient, computes the loss, calls ``backward()`` and returns
# the loss. One call of ``step`` then makes up to ``max_iter`` updates.

network = new_network()
optimizer = torch.optim.LBFGS(
    network.parameters(), max_iter=40, line_search_fn="strong_wolfe"
)
evaluations = []


def closure():
    optimizer.zero_grad()
    loss = mean_squared_error(network(inputs), targets)
    loss.backward()
    evaluations.append(loss.item())
    return loss


network.train()
optimizer.step(closure)
lbfgs_error = val_error(network)
print(f"{lbfgs_error:.4f} s after {len(evaluations)} gradients")

# %%
# It is down to the noise after {{ len(evaluations) }} gradients, with no sweep. The
# optimizers in the race had 200 for each rate that they tried. The catch is that L-BFGS
# compares one gradient with the next, so it needs the *same* smooth loss every time:
# all the rows at once, and no dropout. Small scientific fits often meet that condition.
# Large data sets do not.
#
# .. check:: lbfgs_error < noise and len(evaluations) < 60
#
# What to remember
# ----------------
# - Gradient descent is stable below a rate of :math:`2/\lambda`, where :math:`\lambda`
#   is the steepest curvature. Its speed is set by the gentlest, so standardize your
#   inputs.
# - Momentum adds up gradients that agree. Adam also divides by their size, which makes
#   it forgiving. Start with Adam.
# - Find the rate with short runs, a factor of three apart, judged on validation rows.
# - With mini-batches, lower the rate towards the end, and plot it to be sure.
# - The order in a step is ``zero_grad``, ``backward``, clip, ``optimizer.step``,
#   ``scheduler.step``.
# - For a small, smooth problem whose rows fit in one batch, try L-BFGS.
#
# Exercises
# ---------
# .. exercise:: The limit for your own columns
#
# Return the stability limit for fitting ``x @ weights`` to any targets, with the mean
# squared error. ``x`` has shape (rows, features) and already includes its column of
# ones.
#
# .. hint:: Differentiating the loss twice gives the Hessian :math:`2 X^\top X / n`, for
#    :math:`n` rows. The targets drop out. Which eigenvalue matters?


def stability_limit(x):
    # <solution>
    return 2 / torch.linalg.eigvalsh(2 * x.T @ x / len(x))[-1]
    # <wrong>
    # return 2 / torch.linalg.eigvalsh(x.T @ x / len(x))[-1]
    # </solution>


# %%
def check_stability_limit():
    for x in [columns, 30 * columns[:9], torch.randn(50, 4, dtype=torch.float64) + 1]:
        result = stability_limit(x)
        assert result is not None, "your result is None: is a return missing?"
        assert torch.as_tensor(result).numel() == 1, "return a single number"
        rate = float(result)
        for fraction in [0.97, 1.03]:
            weights = torch.ones(x.shape[1], dtype=x.dtype)  # the targets are zero
            for _ in range(300):
                weights -= fraction * rate * 2 * x.T @ (x @ weights) / len(x)
            stable = bool(weights.norm() < 10)
            assert stable == (fraction < 1), (
                f"for shape {tuple(x.shape)}, descent at {fraction:.0%} of your limit "
                + ("is still stable" if stable else "blows up")
            )


grade(check_stability_limit)

# %%
# .. solution::
#
# With the amplitudes in degrees, the limit falls from
# {{ stability_limit(columns):.2f }} to
# {{ stability_limit(torch.cat([columns[:, :1], train_x.double()], dim=1)):.5f }}. This
# is why a learning rate copied from an example so often gives ``nan`` on data in its
# original units.
#
# .. check:: stability_limit(torch.cat([columns[:, :1], train_x.double()], dim=1)) < limit / 1000

# %%
# .. exercise:: Clip by hand
#
# Given a list of gradient tensors, return a list of clipped ones. Their norm is that of
# all their numbers taken together: the square root of the sum of the squares. Don't
# call PyTorch's own clipping.
#
# .. hint:: Work out one factor, at most 1, and multiply every tensor by it.


def clip(gradients, max_norm):
    # <solution>
    norm = sum(gradient.square().sum() for gradient in gradients).sqrt()
    return [gradient * (max_norm / norm).clamp(max=1) for gradient in gradients]
    # <wrong>
    # return [gradient.clamp(-max_norm, max_norm) for gradient in gradients]
    # </solution>


# %%
def check_clip():
    for max_norm in [1.0, 0.2, 100.0]:
        parameters = list(nn.Linear(3, 2).parameters())
        for parameter in parameters:
            parameter.grad = 3 * torch.randn_like(parameter)
        gradients = [parameter.grad.clone() for parameter in parameters]
        with without(nn.utils.clip_grad_norm_):
            results = clip(gradients, max_norm)
        nn.utils.clip_grad_norm_(parameters, max_norm)
        assert isinstance(results, list | tuple) and len(results) == 2, (
            "return a list, with one tensor for each that you were given"
        )
        for result, parameter in zip(results, parameters, strict=True):
            expect(result, parameter.grad, f"with a cap of {max_norm}")


grade(check_clip)

# %%
# .. solution::
#
# One shared factor keeps the direction. Capping each number separately, which
# ``nn.utils.clip_grad_value_`` does, would turn the gradient (30, 4) with a cap of 1
# into (1, 1).

# %%
# .. exercise:: A round bowl
#
# Standardize :math:`\theta`, so that its mean is 0 and its mean square is 1. Predict
# the two curvatures, the best learning rate, and the number of steps needed at that
# rate. Then run the cell.
#
# .. hint:: The Hessian is twice the matrix whose first row is 1 and the mean of
#    :math:`\theta`, and whose second row is that mean and the mean square.

round_columns = torch.cat([columns[:, :1], Standardizer(theta)(theta)], dim=1)
round_curvatures = torch.linalg.eigvalsh(2 * round_columns.T @ round_columns / 160)
print("curvatures:", round_curvatures.numpy().round(3))

guess = start.clone().requires_grad_()
mean_squared_error(round_columns @ guess, periods).backward()
one_step = mean_squared_error(round_columns @ (start - 0.5 * guess.grad), periods)
print(f"after one step at 0.5: {one_step:.6f} s²")
print(f"lowest loss:           {line_loss(best):.6f} s²")

# %%
# .. solution::
#
# Both curvatures are 2, so a rate of :math:`1/\lambda = 0.5` is perfect for both
# directions at once, and one step lands on the best line. With several inputs,
# standardizing gives a round bowl only if they are uncorrelated. Two columns that rise
# and fall together still make a narrow valley.
#
# .. check:: (round_curvatures - 2).abs().max() < 1e-10 and abs(one_step - line_loss(best)) < 1e-12
