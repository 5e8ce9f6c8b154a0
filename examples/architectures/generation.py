"""
What happens when a model reads its own output?
===============================================

A forecaster that predicts the next value almost perfectly should be able to continue a
series: predict, append, repeat. On a sine wave, ours has a mean squared error of
{{ one_ahead_mse:.4f }} for the next value, and of {{ rollout_mse:.2f }} when left to
continue alone. Always answering zero would do better.

.. cover::

Weather models and language models both produce their output this way, one piece at a
time. This lesson finds the two ways in which it goes wrong. Small errors compound, even
on a perfectly regular wave. And where the future is uncertain, always taking the best
guess gives a series unlike any real one.

:You will learn to: generate a sequence from a next-value model, measure how far ahead
   it can be trusted, and sample possible futures
:Read first: :doc:`/lessons/architectures/sine_lstm`
:Reading time: 30 minutes
"""

import copy
import math

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.data import sliding_windows
from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, rms_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, SHADE, use_style
from groundup.sequences import Forecaster, sine_windows
from groundup.training import fit, predict, train_step

# sphinx_gallery_thumbnail_number = 1
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# One moment ahead
# ----------------
# We start with the forecaster of :doc:`/lessons/architectures/sine_lstm`, which reads
# twelve values of :math:`\sin(0.1\,k)` and predicts the next. This time we keep copies
# of it at several stages of training, and begin with the one from epoch 50.

train_x, train_y, val_x, val_y = sine_windows()
torch.manual_seed(0)
model = Forecaster()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
stages = {}
for epoch in range(1, 1001):
    train_step(model, optimizer, train_x, train_y)
    if epoch in [20, 30, 40, 50, 60, 70, 80, 100, 150, 300, 1000]:
        stages[epoch] = copy.deepcopy(model).eval()

one_ahead = predict(stages[50], val_x)  # (108, 1)
one_ahead_mse = mean_squared_error(one_ahead, val_y)
print(f"MSE one moment ahead: {one_ahead_mse:.4f}")

# %%
# It is easy to read that as a forecast of 108 values. It is really 108 forecasts of one
# value, each made from twelve *true* ones. Handing a model the true past like this is
# called **teacher forcing**. Whatever it got wrong a moment ago is corrected before it
# is asked again.
#
# .. check:: one_ahead_mse < 0.004
#
# Take the teacher away
# ---------------------
# The real future comes with no corrections. To predict two moments ahead, we must let
# the first prediction stand in for the truth: drop the oldest value from the window,
# append the prediction, and ask again. This is **autoregressive generation**, and one
# run of it is a **rollout**. (Ignore ``noise`` for now.)


def roll_out(model, windows, count, noise=0.0):
    """Continue each of the windows, (rows, time, 1), to give (rows, count, 1)."""
    made = []
    for _ in range(count):
        value = predict(model, windows).unsqueeze(1)  # (rows, 1, 1)
        if noise:
            value = value + noise * torch.randn_like(value)
        made.append(value)
        windows = torch.cat([windows[:, 1:], value], dim=1)
    return torch.cat(made, dim=1)


# %%
# Give it the first validation window and nothing else, and ask for the same 108 values.
# How far ahead a prediction lies is its **horizon**.

rollout = roll_out(stages[50], val_x[:1], 108)[0]  # (108, 1)
rollout_mse = mean_squared_error(rollout, val_y)
zero_mse = val_y.square().mean()
print(f"the rollout:  MSE {rollout_mse:.2f}")
print(f"always zero:  MSE {zero_mse:.2f}")

# %%
# That is worse than no forecast at all. Here are the two kinds of prediction together.

horizon = torch.arange(1, 109)


def compare(epochs):
    forced = predict(stages[epochs], val_x)
    alone = roll_out(stages[epochs], val_x[:1], 108)[0]
    print(f"with a teacher: MSE {mean_squared_error(forced, val_y):.2g}")
    print(f"without:        MSE {mean_squared_error(alone, val_y):.2g}")
    _, (top, bottom) = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 4.4))
    for axes, guess, colour in [(top, forced, BLUE), (bottom, alone, ORANGE)]:
        axes.plot(horizon, val_y, "--", color=INK, linewidth=1.2)
        axes.plot(horizon, guess, "o", color=colour, markersize=3)
        axes.set(ylabel="value", ylim=(-1.6, 1.6))
    top.set_title("The model (dots) fed the true wave (dashed)")
    bottom.set(title="The same model fed its own output", xlabel="moments ahead")
    plt.show()


compare(50)

# %%
# .. description:: Two panels with the true wave dashed. Fed true values, the model's
#    dots follow it. Fed its own output, the model from epoch 50 leaves the wave early
#    on, and settles into a smaller, faster wave of its own. Later in training it stays
#    with the true wave for longer.
# .. slider:: compare
#    :over: sorted(stages)
#    :label: Epochs of training
#
# The same model, on the same stretch of wave, now has
# {{ rollout_mse / one_ahead_mse:.0f }} times the MSE. The first prediction is identical
# in both panels. From then on, each one is made from a window that is a little more
# wrong than the last, and soon from windows unlike any in the training rows. There the
# network is extrapolating, as in :doc:`/lessons/pendulum/pendulum_period`. What it does
# depends on the seed: ours ends up worse than answering zero, while others fade to a
# flat line, swing too widely, or merely slip out of time.
#
# .. check:: rollout_mse > 20 * one_ahead_mse and torch.allclose(rollout[0], one_ahead[0], atol=1e-6)
# .. check:: rollout_mse > zero_mse and rollout[54:].std() < 0.85 * val_y.std()
#
# How a tiny error grows
# ----------------------
# This is no quirk of LSTMs, and we can see the mechanism in a model simple enough to
# solve. A wave :math:`\sin(\omega k)` obeys the exact rule
#
# .. math:: x_k = a\,x_{k-1} - x_{k-2}, \qquad a = 2\cos\omega.
#
# Suppose that training had found :math:`a` to within one part in a thousand.


class TwoTerms(nn.Module):
    def __init__(self, a):
        super().__init__()
        self.a = nn.Parameter(torch.tensor(a))

    def forward(self, windows):
        return self.a * windows[:, -1] - windows[:, -2]


exact_a = 2 * math.cos(0.1)
results = {}
print("MSE       one moment ahead  rollout")
for name, a in [("exact", exact_a), ("0.1% low", 0.999 * exact_a)]:
    forced = mean_squared_error(predict(TwoTerms(a), val_x), val_y)
    alone = mean_squared_error(roll_out(TwoTerms(a), val_x[:1], 108)[0], val_y)
    results[name] = forced, alone
    print(f"{name:9} {forced:16.0e} {alone:8.0e}")

# %%
# With the exact rule the rollout is fine, so the loop itself is not to blame. With
# :math:`a` slightly low, the model still predicts the next value
# {{ one_ahead_mse / results["0.1% low"][0]:,.0f }} times better than our LSTM, and its
# rollout is ruined.
#
# .. check:: results["exact"][1] < 1e-6 and results["0.1% low"][0] < one_ahead_mse / 300 and results["0.1% low"][1] > 0.1
#
# The formula says why. A different :math:`a` is the exact rule for a different wave,
# with :math:`\omega = \arccos(a/2)`. Let's see which.

wrong_omega = math.acos(0.999 * exact_a / 2)
opposed = round(math.pi / (wrong_omega - 0.1))  # moments until half a period is gained
wave = torch.sin(0.1 * torch.arange(292, 692))  # the truth, from the same start
drifting = roll_out(TwoTerms(0.999 * exact_a), val_x[:1], 400)[0, :, 0]
print(f"ω = {wrong_omega:.4f} in place of 0.1")
print(f"upside down after {opposed} moments")

figure, axes = plt.subplots(figsize=(5.6, 2.9))
axes.plot(range(1, 401), wave, "--", color=INK, linewidth=1.2, label="true wave")
axes.plot(range(1, 401), drifting, color=ORANGE, label="rollout, 0.1% low")
axes.vlines(opposed, -1.1, 1.1, color=GREY, linewidth=1)
axes.text(opposed, 1.15, "upside down", color=GREY, ha="center")
axes.set(xlabel="moments ahead", ylabel="value", ylim=(-1.1, 1.4))
figure.legend(loc="outside upper left", ncols=2)
plt.show()

# %%
# .. description:: The true wave and the slightly wrong model's rollout start together
#    and slide apart. At a line {{ opposed }} moments ahead, the peaks of one meet the
#    troughs of the other.
#
# An error of 0.1% in the parameter has become one of {{ wrong_omega / 0.1 - 1:.0% }} in
# the frequency, and the rollout is a clock that runs fast. Each prediction is nearly
# right, but the errors all lean the same way, so they add up. A loss on the next value
# sees only one of them at a time.
#
# .. check:: 0.08 < wrong_omega / 0.1 - 1 < 0.11
# .. check:: torch.corrcoef(torch.stack([wave, drifting])[:, opposed - 31 : opposed + 31])[0, 1] < -0.95
#
# Measure the horizon you need
# ----------------------------
# So score a model the way you will use it. One rollout can be lucky, so we start one
# from each of 16 validation windows, spread over a period, and take the rms error at
# each horizon. They all run together as one batch. The baseline is the error of
# answering zero, :math:`1/\sqrt{2}`. We will call a forecast useful until its error
# first passes 0.1.

starts = torch.arange(0, 64, 4)
ahead = torch.arange(1, 1001)
ends = 291 + starts.unsqueeze(1)  # the time k at which each window ends
truth = torch.sin(0.1 * (ends + ahead))  # (16, 1000)

error, reach = {}, {}
for epochs in [50, 100, 1000]:
    rollouts = roll_out(stages[epochs], val_x[starts], 1000)[:, :, 0]
    error[epochs] = (rollouts - truth).square().mean(dim=0).sqrt()  # (1000,)
    reach[epochs] = ahead[error[epochs] > 0.1][0] - 1
    print(f"{epochs:4} epochs: useful for {reach[epochs]:3} moments")

# %%
figure, axes = plt.subplots()
for epochs, colour in [(50, ORANGE), (100, BLUE), (1000, GREEN)]:
    axes.loglog(ahead, error[epochs], color=colour)
    axes.text(0.9, error[epochs][0], f"{epochs} epochs", color=colour, ha="right")
axes.axhline(1 / math.sqrt(2), color=GREY, linestyle="--", linewidth=1)
axes.text(0.12, 0.82, "always zero", color=GREY)
axes.axhline(0.1, color=GREY, linestyle=":", linewidth=1)
axes.text(0.12, 0.115, "useful below here", color=GREY)
axes.set(xlabel="moments ahead", ylabel="rms error", xlim=(0.1, 1000))
axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
axes.set_xticks([], minor=True)
plt.show()

# %%
# .. description:: The rms error against the horizon, on logarithmic axes, for three
#    stages of training. All three curves climb. Longer training starts a curve lower,
#    so that it reaches the error of always answering zero later.
#
# Training for longer is a real fix. It stretches the useful horizon from
# {{ reach[50] }} moments to {{ reach[1000] }}. Over 108 moments and all 16 starts, the
# MSE falls from {{ error[50][:108].square().mean():.2f }} to
# {{ error[1000][:108].square().mean():.4f }}. Improvements in the loss that looked
# too small to matter have mattered a great deal. But every curve still climbs until it
# meets the baseline: a better model puts off the drift, and does not end it. Quote a
# forecast's error together with its horizon.
#
# .. check:: reach[50] < reach[100] < reach[1000] and reach[50] < 10 and reach[1000] > 100
# .. check:: error[50][:108].square().mean() > 0.3 and error[1000][:108].square().mean() < 0.003
# .. check:: all(curve.max() > 0.7 and curve[0] < 0.07 for curve in error.values())
#
# When the future is not settled
# ------------------------------
# The wave had one right continuation. Most series have many. Picture a swing in a gusty
# wind: friction slows it, and at every moment it gets a random push:
#
# .. math:: x_k = 1.8\,x_{k-1} - 0.9\,x_{k-2} + 0.15\,\varepsilon_k,
#
# where each :math:`\varepsilon_k` is a fresh draw from the standard normal
# distribution. We split its windows by time into training, validation and test rows,
# and train the same network.

torch.manual_seed(0)
swing = [0.0, 0.0]
for push in (0.15 * torch.randn(6010)).tolist():
    swing.append(1.8 * swing[-1] - 0.9 * swing[-2] + push)
swing = torch.tensor(swing)
x, y = sliding_windows(swing, length=12)  # 6,000 rows: 1,000 + 1,000 + 4,000

gusty = Forecaster()
fit(gusty, x[:1000], y[:1000], steps=250)
miss = rms_error(predict(gusty, x[1000:2000]), y[1000:2000])
print(f"validation rms error {miss:.3f}")

# %%
# Nothing can predict the pushes, so their size, 0.15, is the noise floor, and the model
# is close to it. More training has little to offer. Now roll it out for 100 moments,
# from every tenth window of the test rows. To see how much motion is left at the end, we
# take the *spread*, or standard deviation, of the last 20 values.
#
# .. check:: 0.14 < miss < 0.175

test_starts = torch.arange(2000, 5900, 10)
futures = torch.stack([y[start : start + 100] for start in test_starts])  # the truth
best_guesses = roll_out(gusty, x[test_starts], 100)  # (390, 100, 1), like futures
print(f"real spread:      {futures[:, -20:].std():.2f}")
print(f"generated spread: {best_guesses[:, -20:].std():.2f}")

# %%
# The real swing never stops, and the generated one dies away. This time the model is
# not at fault. A network trained on the MSE predicts the *mean* of the possible next
# values. The mean push is zero, so we have generated a swing on a day with no wind.
#
# .. check:: best_guesses[:, -20:].std() < 0.15 * futures[:, -20:].std()
#
# Put the randomness back
# ^^^^^^^^^^^^^^^^^^^^^^^
# To get a series that could really happen, draw each next value from the range of those
# possible, and feed *that* back. This is **sampling**. Our validation error says how
# wide the range is, so we add normal noise of that size, which is what the ``noise``
# argument of ``roll_out`` does. For a linear rule like ours there is a formula for the
# long-run spread, which gives us an exact value to compare with.

samples = roll_out(gusty, x[test_starts], 100, noise=miss)
exact_spread = 0.15 * math.sqrt(1.9 / (0.1 * (1.9**2 - 1.8**2)))
print(f"sampled spread: {samples[:, -20:].std():.2f}")
print(f"exact spread:   {exact_spread:.2f}")

figure, panels = plt.subplots(3, sharex=True, sharey=True, figsize=(5.6, 5))
for axes, title, series, colour in [
    (panels[0], "What really happened", futures[0], INK),
    (panels[1], "Feeding back the best guess", best_guesses[0], ORANGE),
    (panels[2], "Feeding back a sample", samples[0], GREEN),
]:
    axes.plot(range(-39, 1), swing[1972:2012], color=GREY)  # the past
    axes.plot(range(101), [swing[2011], *series[:, 0]], color=colour)
    axes.axvspan(-39, 0, color=SHADE)
    axes.set(title=title, ylabel="value")
axes.set(xlabel="moments ahead")
plt.show()

# %%
# .. description:: Three continuations of the same shaded past. The real one keeps
#    swinging irregularly. The one made of best guesses shrinks to a flat line. The
#    sampled one swings irregularly like the real one, though not in time with it.
#
# The sample looks like the real thing, and its spread is near the exact long-run value
# for this rule. It is not a better *forecast*, because its gusts are not the real ones.
# Its MSE is {{ mean_squared_error(samples, futures):.2f }}, against
# {{ mean_squared_error(best_guesses, futures):.2f }} for the dull best guess. Being
# typical and being close are different goals.
#
# .. check:: 0.8 < samples[:, -20:].std() / exact_spread < 1.25 and 0.9 < swing.std() / exact_spread < 1.1
# .. check:: 1.6 < mean_squared_error(samples, futures) / mean_squared_error(best_guesses, futures) < 2.6
#
# Many samples make an error bar
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# One sample is one possible future. A hundred from the same start show the range of
# them. At each horizon we take the band that holds the middle 90%, and then test that
# promise as in :doc:`/lessons/evaluation/uncertainty`: from 100 starts, what share of
# the real values lie inside their band?

some = test_starts[:300:3]
repeated = x[some].repeat_interleave(100, dim=0)  # each window 100 times in a row
many = roll_out(gusty, repeated, 30, noise=miss)
many = many.reshape(100, 100, 30)  # (starts, samples, horizon)
low, high = many.quantile(torch.tensor([0.05, 0.95]), dim=1)  # (100, 30) each
real = futures[:300:3, :30, 0]
coverage = ((low <= real) & (real <= high)).float().mean()
print(f"real values inside their band: {coverage:.0%}")

figure, axes = plt.subplots(figsize=(5.6, 3.2))
axes.fill_between(range(1, 31), low[0], high[0], color=SHADE, label="90% band")
axes.plot(range(1, 31), many[0, :8].T, color=GREEN, linewidth=0.7)
axes.plot([], [], color=GREEN, linewidth=0.7, label="samples")
axes.plot(range(1, 31), real[0], "o-", color=INK, label="what happened")
axes.set(xlabel="moments ahead", ylabel="value")
figure.legend(loc="outside upper left", ncols=3)
plt.show()

# %%
# .. description:: Eight sampled futures fan out from one start, inside a band that is
#    narrow at first and then widens. The real series wanders among them.
#
# The band starts narrow, and widens as the model's knowledge of the present runs out.
# Its coverage is about what it promised. That relies on the pushes being normal and of
# constant size. Where they are not, the model has to predict the whole distribution of
# the next value, as the one in :doc:`/lessons/architectures/transformer` does.
#
# .. check:: 0.83 < coverage < 0.96 and (high - low)[:, -1].mean() > 4 * (high - low)[:, 0].mean()
#
# What to remember
# ----------------
# - A validation score with teacher forcing is a score for one moment ahead, however
#   long the plot.
# - In a rollout, errors become inputs and compound. Measure the error against the
#   horizon, from many starts.
# - Feeding back the mean of an uncertain series makes its variation die away. Feed back
#   samples to get realistic series, and use many of them for error bars.
#
# Exercises
# ---------
# .. exercise:: Repair the forecast
#
# This function is meant to forecast the values that follow ``series[:start]``. It gives
# the model from epoch 50 a suspiciously good score. Repair it.
#
# .. hint:: On the day of the forecast, which parts of ``series`` would exist?


def forecast(model, series, start, count):
    """``series`` has shape (time,). Return ``count`` values, with shape (count,)."""
    known = series[:start]
    for moment in range(start, start + count):
        # <solution>
        window = known[moment - 12 : moment]
        # <starter>
        # window = series[moment - 12 : moment]
        # <wrong>
        # window = known[start - 12 : start]
        # </solution>
        known = torch.cat([known, predict(model, window.reshape(1, 12, 1))[0]])
    return known[start:]


# %%
def check_forecast():
    for omega, start, count in [(0.1, 12, 20), (0.4, 30, 9)]:
        true = torch.sin(omega * torch.arange(start + count))
        series = torch.cat([true[:start], torch.zeros(count)])  # the future is unknown
        result = forecast(TwoTerms(2 * math.cos(omega)), series, start, count)
        case = "with an exact model, and the future hidden by zeros"
        expect(result, true[start:], case, tolerance=1e-3)


grade(check_forecast)

# %%
# .. solution::
#
# The windows came from the true series, so this was still teacher forcing. The
# checker's trick is worth borrowing: wipe out everything after the start, and an honest
# forecast will not change.

# %%
# .. exercise:: Train on rollouts
#
# Another remedy for drift is to put it in the loss. Write a loss that rolls a model out
# for as many moments as there are targets, and returns the MSE over all of them. The
# gradient must flow back through the predictions that were fed in, so that the model
# learns what its errors lead to.
#
# .. hint:: Follow ``roll_out``, but call ``model`` directly: ``predict`` switches
#    autograd off.


def rollout_loss(model, windows, targets):
    """``windows`` has shape (rows, time, 1) and ``targets`` (rows, count, 1)."""
    # <solution>
    made = []
    for _ in range(targets.shape[1]):
        made.append(model(windows).unsqueeze(1))
        windows = torch.cat([windows[:, 1:], made[-1]], dim=1)
    return mean_squared_error(torch.cat(made, dim=1), targets)
    # <wrong>
    # made = []
    # for _ in range(targets.shape[1]):
    #     made.append(model(windows).unsqueeze(1))
    #     windows = torch.cat([windows[:, 1:], made[-1].detach()], dim=1)
    # return mean_squared_error(torch.cat(made, dim=1), targets)
    # </solution>


# %%
def check_rollout_loss():
    def score(a, windows, targets):
        return mean_squared_error(roll_out(TwoTerms(a), windows, count), targets)

    for a, rows, count in [(1.9, 4, 6), (2.02, 7, 9)]:
        data = val_x[:rows], val_x[12 : 12 + rows, :count]
        rule = TwoTerms(a)
        loss = rollout_loss(rule, *data)
        expect(loss, score(a, *data), f"for the loss over {count} moments")
        assert getattr(loss, "requires_grad", False), (
            "the loss has no gradient: avoid predict, roll_out and item"
        )
        loss.backward()
        slope = (score(a + 1e-3, *data) - score(a - 1e-3, *data)) / 2e-3
        expect(rule.a.grad, slope, "for the gradient (is anything detached?)", 0.01)


grade(check_rollout_loss)

# %%
# .. solution::
#
# Take the model whose :math:`a` was 0.1% low. Over twelve moments, this loss charges it
# {{ rollout_loss(TwoTerms(0.999 * exact_a), val_x[:96], val_x[12:]) / results["0.1% low"][0]:,.0f }}
# times as much as the ordinary loss did, so the drift is no longer too small to notice.
# It takes twelve passes through the model for each step.
#
# .. check:: rollout_loss(TwoTerms(0.999 * exact_a), val_x[:96], val_x[12:]) > 300 * results["0.1% low"][0]

# %%
# .. exercise:: Half the noise
#
# The samples from the windy swing had a long-run spread of
# {{ samples[:, -20:].std():.2f }}. Predict their spread if we add only half as much
# noise at each moment, and whether their MSE against the real futures rises or falls.
#
# .. hint:: The rule is linear. Long after the start, all of the swing's motion is due
#    to the pushes.

calm = roll_out(gusty, x[test_starts], 100, noise=miss / 2)
print(f"spread {calm[:, -20:].std():.2f}, MSE {mean_squared_error(calm, futures):.2f}")

# %%
# .. solution::
#
# The spread roughly halves, and the MSE falls: the samples are safer, and less like the
# real swing. Language models have the same dial, under the name of temperature.
#
# .. check:: 0.4 < calm[:, -20:].std() / samples[:, -20:].std() < 0.65
# .. check:: mean_squared_error(calm, futures) < 0.8 * mean_squared_error(samples, futures)
