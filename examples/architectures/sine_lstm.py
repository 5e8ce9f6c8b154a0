"""
Can an LSTM beat a ruler?
=========================

Show a network twelve values of a sine wave and ask for the thirteenth. After a little
training its predictions look excellent. A ruler laid through the last two points has a
mean squared error {{ lstm_mse / line_mse:.0f }} times smaller.

.. cover::

This lesson builds the standard network for data that arrive in order, the LSTM, and
then does what many forecasts leave out: it asks how well we would have done with no
network at all. You will also meet a series on which the LSTM wins by a wide margin.

:You will learn to: cut a series into windows, use ``nn.LSTM`` with the right shapes,
   and judge a forecast against baselines
:Read first: :doc:`/lessons/first_steps/hello_world` and
   :doc:`/lessons/evaluation/leakage`
:Reading time: 30 minutes
"""

import math

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, r_squared
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, SHADE, use_style
from groundup.training import fit, fit_and_validate, predict

# sphinx_gallery_thumbnail_number = 3
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# From one series to many rows
# ----------------------------
# A **time series** is a list of values taken at equal intervals. Ours is
# :math:`x_k = \sin(0.1\,k)` for :math:`k` from 0 to 399, a little over six periods. To
# *forecast* it is to predict a value from those before it.
#
# Our training loop wants rows of inputs and targets, and a series is one long row. So
# we slide a **window** along it. The values inside the window are one row's input, and
# the value just after it is that row's target.

from groundup.data import sliding_windows

toy_x, toy_y = sliding_windows(torch.arange(6.0), length=3)
for window, target in zip(toy_x, toy_y, strict=True):
    print(window[:, 0].tolist(), "->", target.item())

# %%
# Six values gave three rows, since the first three values have no full window before
# them. Neighbouring rows are near copies of each other, so a random split would put a
# twin of every validation row among the training rows (see
# :doc:`/lessons/evaluation/leakage`). We cut by time: the past trains, the future
# validates.
#
# .. check:: toy_y[:, 0].tolist() == [3, 4, 5]

from groundup.sequences import sine_windows

train_x, train_y, val_x, val_y = sine_windows(length=12)
print("training:  ", tuple(train_x.shape), "->", tuple(train_y.shape))
print("validation:", tuple(val_x.shape), "->", tuple(val_y.shape))

# %%
# The inputs have three dimensions: (rows, time, features). The features are the
# quantities measured at each moment. We have one; a weather station might have
# temperature, pressure and wind, and a last dimension of 3. The wave already lies
# between −1 and 1, so there is nothing to standardize. Here is one row, in its place in
# the series.

k = torch.arange(400)
wave = torch.sin(0.1 * k)

figure, axes = plt.subplots(figsize=(5.6, 2.7))
axes.axvspan(0, 291.5, color=SHADE)
axes.plot(k, wave, color=GREY, linewidth=1)
axes.plot(k[60:72], train_x[60], "o", color=BLUE, markersize=3)
axes.plot(72, train_y[60], "*", color=ORANGE, markersize=11)
pointer = {"arrowstyle": "->", "color": BLUE}
axes.annotate("window", (61, -0.3), (52, -1.4), color=BLUE, arrowprops=pointer)
axes.text(72, 1.15, "target", color=ORANGE, ha="center")
axes.text(286, 1.15, "training", ha="right")
axes.text(298, 1.15, "validation")
axes.set(xlabel="time k", ylabel="value", ylim=(-1.5, 1.5))
plt.show()

# %%
# .. description:: A little over six periods of a sine wave. The first three quarters
#    are shaded as training. Twelve dots on one rising slope are a window, and a star
#    just after them is its target.
#
# A network with a memory
# -----------------------
# We could feed the twelve values to ``nn.Linear(12, 16)``, as twelve unrelated columns.
# That ties the model to one window length, and makes it learn separately what each
# position means. A recurrent layer, which we met briefly in
# :doc:`/lessons/training/batches`, reads the values one at a time, with the same
# weights each time. It carries a vector from each moment to the next, the **hidden
# state** :math:`h`, which is its summary of what it has read:
#
# .. math:: h_t = f(x_t, h_{t-1}), \qquad h_0 = 0.
#
# The **LSTM**, for "long short-term memory", is a widely used choice of :math:`f`.
# Before opening it, look at what goes in and what comes out, for three windows.

lstm = nn.LSTM(input_size=1, hidden_size=16, batch_first=True)
three = train_x[:3]
with torch.no_grad():
    states, (final_h, final_c) = lstm(three)

print("windows:           ", tuple(three.shape))
print("every hidden state:", tuple(states.shape))
print("the last of them:  ", tuple(states[:, -1].shape))
print("final_h:           ", tuple(final_h.shape))

# %%
# The layer returns two things. First come all the hidden states: 16 numbers for each of
# the 12 moments of each window. Only the last, ``states[:, -1]``, has seen the whole
# window, so that is the one to predict from. Second comes a pair from which the layer
# could carry on reading. ``final_h`` is the last hidden state again, behind an extra
# dimension that counts stacked layers; ``final_c`` we meet next.
#
# .. check:: states.shape == (3, 12, 16) and torch.equal(final_h[0], states[:, -1])
#
# Inside the LSTM
# ^^^^^^^^^^^^^^^
# The simplest :math:`f` is a linear layer and a tanh. Over many moments that behaves
# like a very deep network, and the gradient tends to fade on its way back, as it did in
# :doc:`/lessons/training/deep_networks`. The LSTM adds a second vector, the **cell
# state** :math:`c`, which is changed only by scaling it and adding to it.
#
# Three **gates** control this. Each is a vector of numbers between 0 (shut) and 1
# (open), made by the sigmoid function :math:`1/(1 + e^{-z})`. Here is the whole layer,
# using the weights of the one above. They make 64 numbers from the new value and the
# old hidden state, and ``chunk`` cuts those into three gates and the *news*, the values
# that may be added to the cell state.

h = c = torch.zeros(3, 16)
with torch.no_grad():
    for x in three.unbind(dim=1):  # each of the twelve moments in turn: (3, 1)
        z = x @ lstm.weight_ih_l0.T + lstm.bias_ih_l0  # from the new value: (3, 64)
        z = z + h @ lstm.weight_hh_l0.T + lstm.bias_hh_l0  # and from the summary
        write, keep, news, show = z.chunk(4, dim=1)  # (3, 16) each
        c = keep.sigmoid() * c + write.sigmoid() * news.tanh()
        h = show.sigmoid() * c.tanh()

print("the same as nn.LSTM:", torch.allclose(h, states[:, -1], atol=1e-6))

# %%
# The gate ``keep`` decides how much of the cell state survives, ``write`` how much of
# the news is added, and ``show`` how much of the result becomes the hidden state.
# (PyTorch's reference calls them the forget, input and output gates.) With ``keep``
# open and ``write`` shut, a number stays in :math:`c` unchanged, and its gradient comes
# back undiminished. When to open each gate is learned, like everything else.
#
# .. check:: torch.allclose(h, states[:, -1], atol=1e-6) and torch.allclose(c, final_c[0], atol=1e-6)
#
# Train a forecaster
# ------------------
# To turn 16 numbers into one prediction we add a tanh and a linear layer. A small last
# layer that reads the answer off a larger network is called its **head**.

from groundup.sequences import Forecaster

torch.manual_seed(0)
model = Forecaster()
fit(model, train_x, train_y, steps=50, learning_rate=0.01)

forecast = predict(model, val_x)  # (108, 1)
lstm_mse = mean_squared_error(forecast, val_y)
print(f"validation MSE {lstm_mse:.4f}, R² {r_squared(forecast, val_y):.3f}")

# %%
# Each step used all {{ len(train_x) }} training rows, so 50 steps were also 50 epochs.
# The mean squared error (MSE) is small and R² is close to 1. A plot is just as
# reassuring.
#
# .. check:: lstm_mse < 0.004 and r_squared(forecast, val_y) > 0.99

figure, axes = plt.subplots(figsize=(5.6, 2.9))
axes.plot(k[292:], val_y, "--", color=INK, linewidth=1.2)
axes.plot(k[292:], forecast, "o", color=BLUE, markersize=3)
axes.text(342, 0.65, "the wave (dashed)", color=INK)
axes.text(316, -0.45, "LSTM (dots)", color=BLUE)
axes.set(xlabel="time k", ylabel="value")
plt.show()

# %%
# .. description:: The validation part of the wave, with the LSTM's predictions as dots
#    that follow it closely through every peak and trough.
#
# Good compared with what?
# ------------------------
# R² compares a model with always answering the mean, and for a smooth series that is
# far too easy to beat. A fair baseline is the best thing you could do without the
# network. Two need no training at all. **Persistence** says that the next value will
# equal the last. The ruler continues the line through the last two:
# :math:`x_k \approx 2x_{k-1} - x_{k-2}`.

persistence = val_x[:, -1]  # (108, 1)
line = 2 * val_x[:, -1] - val_x[:, -2]
persistence_mse = mean_squared_error(persistence, val_y)
line_mse = mean_squared_error(line, val_y)

print("                     MSE       R²")
for name, guess in [("persistence", persistence), ("LSTM", forecast), ("ruler", line)]:
    mse = mean_squared_error(guess, val_y)
    print(f"{name:15} {mse:.6f}   {r_squared(guess, val_y):.4f}")

# %%
# Persistence earns an R² of {{ r_squared(persistence, val_y):.3f }}. Our
# {{ sum(p.numel() for p in model.parameters()):, }} trained parameters improve on its
# MSE only {{ persistence_mse / lstm_mse:.1f }} times, and the ruler is
# {{ lstm_mse / line_mse:.0f }} times better than they are. The plot could not have told
# us: at that scale, even a copy of the wave drawn one moment late looks like a fine
# forecast.
#
# .. check:: r_squared(persistence, val_y) > 0.99 and 1.3 < persistence_mse / lstm_mse < 5
# .. check:: lstm_mse > 15 * line_mse
#
# The ruler multiplies the last two values by −1 and 2. Why not let the data choose
# those numbers? Predicting a series by a weighted sum of its own past is
# **autoregression**, and ``torch.linalg.lstsq`` finds the weights with the least
# squared error in one call. Its ``"gelsd"`` method copes with columns that are nearly
# copies of each other, as neighbouring values are.


def autoregression(x, y, count):
    """Fit weights for the last ``count`` values of each window."""
    past = x[:, -count:, 0]  # (rows, count)
    return torch.linalg.lstsq(past, y, driver="gelsd").solution  # (count, 1)


weights = autoregression(train_x, train_y, count=2)
recurrence_mse = mean_squared_error(val_x[:, -2:, 0] @ weights, val_y)
print(f"weights {weights[0, 0]:.5f} and {weights[1, 0]:.5f}")
print(f"2 cos(0.1) = {2 * math.cos(0.1):.5f}")
print(f"validation MSE {recurrence_mse:.0e}")

# %%
# That error is float32's rounding and nothing more. The fit has found an identity of
# trigonometry, :math:`\sin(a + b) + \sin(a - b) = 2 \cos b \, \sin a`, which for our
# wave says
#
# .. math:: x_k = 2 \cos(0.1)\, x_{k-1} - x_{k-2}.
#
# So the problem has an exact answer with two parameters.
#
# .. check:: recurrence_mse < 1e-10 and abs(weights[1, 0] - 2 * math.cos(0.1)) < 1e-4 and abs(weights[0, 0] + 1) < 1e-4
#
# Train for longer
# ^^^^^^^^^^^^^^^^
# Perhaps we stopped too soon. Start again from the same seed, run for 1,000 epochs, and
# draw the baselines on the learning curve.

torch.manual_seed(0)
patient = Forecaster()
_, val_losses = fit_and_validate(patient, (train_x, train_y), (val_x, val_y), 1000)
epochs = torch.arange(1, 1001)
passes_ruler = epochs[val_losses < line_mse][0]
print(f"passes the ruler in epoch {passes_ruler}")
print(f"final validation MSE {val_losses[-1]:.1e}")

# %%
figure, axes = plt.subplots(figsize=(5.6, 4.2))
axes.loglog(epochs, val_losses, color=BLUE)
for name, mse, colour in [
    ("repeat the last value", persistence_mse, GREY),
    ("ruler through the last two", line_mse, GREY),
    ("two fitted weights: exact but for rounding", recurrence_mse, GREEN),
]:
    axes.axhline(mse, color=colour, linestyle="--", linewidth=1.2)
    axes.text(1, 1.6 * mse, name, color=colour)
axes.plot(50, lstm_mse, "o", color=ORANGE, markersize=7)
axes.text(80, lstm_mse / 2.5, "where we stopped", color=ORANGE)
axes.text(1000, val_losses[-1] / 8, "LSTM", color=BLUE, ha="right")
axes.set(xlabel="epoch", ylabel="validation MSE")
plt.show()

# %%
# .. description:: The LSTM's validation error over 1,000 epochs, on logarithmic axes,
#    with three level baselines. At epoch 50 it has only just passed persistence. It
#    passes the ruler in epoch {{ passes_ruler }}, and ends far above the line for two
#    fitted weights.
#
# We had indeed stopped too soon. The LSTM overtakes the ruler in epoch
# {{ passes_ruler }}, and ends with an MSE {{ lstm_mse / val_losses[-1]:,.0f }} times
# lower than at epoch 50. Without the baselines we would have had no reason to carry on.
# It still does not come near the two fitted weights, because it can only approximate,
# with curved functions, a rule that is exactly linear.
#
# .. check:: 50 < passes_ruler < 160 and val_losses[-100:].median() < 3e-6
# .. check:: val_losses.min() > 1000 * recurrence_mse and abs(val_losses[49] / lstm_mse - 1) < 0.01
#
# Where the network earns its place
# ---------------------------------
# That suggests where to look for a win: a series whose rule is not linear. The Hénon
# map is a famous one, whose values jump about and never repeat:
#
# .. math:: x_k = 1 - 1.4\,x_{k-1}^2 + 0.3\,x_{k-2}.
#
# We train the same network on it for 400 epochs, and let the autoregression use all
# twelve values.

values = [0.0, 0.0]
while len(values) < 400:
    values.append(1 - 1.4 * values[-1] * values[-1] + 0.3 * values[-2])
jumpy_x, jumpy_y = sliding_windows(torch.tensor(values), length=12)

torch.manual_seed(0)
jumpy_model = Forecaster()
fit(jumpy_model, jumpy_x[:280], jumpy_y[:280], steps=400)
jumpy_weights = autoregression(jumpy_x[:280], jumpy_y[:280], count=12)

# %%
later_x, later_y = jumpy_x[280:], jumpy_y[280:]  # the validation rows
guesses = {
    "persistence": later_x[:, -1],
    "ruler": 2 * later_x[:, -1] - later_x[:, -2],
    "autoregression": later_x[:, :, 0] @ jumpy_weights,
    "LSTM": predict(jumpy_model, later_x),
}
scores = {name: mean_squared_error(guess, later_y) for name, guess in guesses.items()}
for name, mse in scores.items():
    print(f"{name:15} MSE {mse:.4f}")

# %%
figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 3.8))
for axes, name, colour in [
    (panels[0], "autoregression", ORANGE),
    (panels[1], "LSTM", BLUE),
]:
    axes.plot(k[292:322], later_y[:30], "--", color=INK, linewidth=1)
    axes.plot(k[292:322], guesses[name][:30], "o", color=colour, markersize=5)
    axes.set(title=f"{name} (dots) and the series (dashed)", ylabel="value")
axes.set(xlabel="time k")
plt.show()

# %%
# .. description:: Thirty validation values of the Hénon map, as a jagged line, drawn
#    twice. The autoregression's predictions miss many of its corners. The LSTM's lie on
#    every one.
#
# Now the ruler comes last, and the LSTM beats the best baseline
# {{ scores["autoregression"] / scores["LSTM"]:,.0f }} times over. No weighted sum can
# square a number, and a network can learn to. With your own data you won't know in
# advance which kind of series you have. The baselines take three lines, and they tell
# you.
#
# .. check:: max(scores, key=scores.get) == "ruler" and scores["autoregression"] < scores["persistence"]
# .. check:: scores["autoregression"] > 100 * scores["LSTM"]
#
# When rows and time change places
# --------------------------------
# We passed ``batch_first=True`` without comment. By default, ``nn.LSTM`` expects (time,
# rows, features). Leave the argument out, and it takes our 280 windows of 12 moments
# for 12 windows of 280 moments. Every shape still fits.

torch.manual_seed(0)
crossed = Forecaster()
crossed.lstm = nn.LSTM(input_size=1, hidden_size=16)  # no batch_first
crossed_losses = fit(crossed, train_x, train_y, steps=150)
crossed_mse = mean_squared_error(predict(crossed, val_x), val_y)
print(f"training MSE   {crossed_losses[-1]:.4f}")
print(f"validation MSE {crossed_mse:.4f}")

# %%
# It even seems to learn. This LSTM reads *down the rows*, and since our rows are in
# order of time, their last values spell out the wave. It ignores the other eleven
# values in each window and takes its history from the rows above. That is why its
# validation MSE is the higher one: the first validation rows have no history yet.
#
# .. check:: crossed_losses[-1] < 0.003 and crossed_losses[-1] < crossed_mse < 0.02
# .. check:: torch.allclose(predict(crossed, val_x), predict(crossed, val_x[:, -1:]), atol=1e-5)
# .. check:: mean_squared_error(predict(crossed, val_x)[30:], val_y[30:]) < crossed_mse / 5
#
# The test from :doc:`/lessons/training/batches` exposes this. **A row's prediction must
# not depend on the other rows in its batch**, so ask about the windows one at a time,
# as you would when using the model.


def one_at_a_time(model, windows):
    return torch.cat([predict(model, window) for window in windows.split(1)])


figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 4.2))
change = {}
print("largest change in a prediction")
for axes, name, network, colour in [
    (panels[0], "without batch_first", crossed, ORANGE),
    (panels[1], "with batch_first=True", model, BLUE),
]:
    together, alone = predict(network, val_x), one_at_a_time(network, val_x)
    change[name] = (together - alone).abs().max()
    print(f"{name:22} {change[name]:.3f}")
    axes.plot(k[292:], together, color=GREY, label="all rows together")
    axes.plot(k[292:], alone, "o", color=colour, markersize=3, label="one at a time")
    axes.set(title=name, ylabel="prediction", ylim=(-1.5, 2.2))
    axes.legend(loc="upper right", ncols=2, handlelength=1)
axes.set(xlabel="time k")
plt.show()

# %%
# .. description:: Predictions for the validation windows, asked together and one at a
#    time. Without batch_first, those asked one at a time trace a much flatter wave than
#    those asked together. With it, the two coincide.
#
# Asked one window at a time, the model without ``batch_first`` has no rows above to
# read, and its MSE becomes
# {{ mean_squared_error(one_at_a_time(crossed, val_x), val_y):.2f }}, far worse than
# persistence. The right model gives the same answers either way. Run this test on every
# sequence model that you write.
#
# .. check:: change["without batch_first"] > 0.3 and change["with batch_first=True"] < 1e-5
# .. check:: mean_squared_error(one_at_a_time(crossed, val_x), val_y) > 10 * persistence_mse
#
# Every prediction here looked one moment ahead, from twelve true values. To look
# further, the model must read its own predictions, and
# :doc:`/lessons/architectures/generation` shows how different that is.
#
# What to remember
# ----------------
# - Cut a series into windows of shape (rows, time, features), and split them by time.
# - An LSTM reads a window in order and returns a hidden state for each moment. Predict
#   from the last one.
# - Pass ``batch_first=True``, and test that a row gets the same answer alone as in a
#   batch.
# - On a smooth series, a high R² and a close-fitting plot mean little. Report the error
#   beside those of persistence and of autoregression.
#
# Exercises
# ---------
# .. exercise:: Score a forecast's skill
#
# Forecasters replace R² with a *skill score*: 1 minus the ratio of the forecast's MSE
# to that of persistence. It is 1 for a perfect forecast, 0 for one no better than
# persistence, and negative for a worse one. Write it for windows of shape (rows, time,
# 1).
#
# .. hint:: Persistence predicts ``windows[:, -1]``, which has the same shape as the
#    targets.


def skill(prediction, windows, targets):
    # <solution>
    baseline = mean_squared_error(windows[:, -1], targets)
    return 1 - mean_squared_error(prediction, targets) / baseline
    # <wrong>
    # baseline = mean_squared_error(windows[:, 0], targets)
    # return 1 - mean_squared_error(prediction, targets) / baseline
    # </solution>


# %%
def check_skill():
    for x, y in [(val_x, val_y), (later_x[:20, -5:], later_y[:20])]:
        for share in [0.0, 1.0, 0.5, 3.0]:
            prediction = y + share * (x[:, -1] - y)
            case = f"for misses {share:g} times the size of persistence's"
            expect(skill(prediction, x, y), 1 - share**2, case)
        misses = (x[:, -1] - y).square()
        prediction = torch.cat([x[:10, -1], y[10:]])
        case = "for persistence in ten rows and no error in the rest (divide two MSEs)"
        expect(skill(prediction, x, y), misses[10:].sum() / misses.sum(), case)


grade(check_skill)

# %%
# .. solution::
#
# After 50 epochs the LSTM had a skill of {{ skill(forecast, val_x, val_y):.2f }}, and
# the ruler has {{ skill(line, val_x, val_y):.2f }}. These numbers show a gap that R²
# hid in its third decimal place.
#
# .. check:: skill(forecast, val_x, val_y) < 0.8 and skill(line, val_x, val_y) > 0.98

# %%
# .. exercise:: Is the tanh needed?
#
# ``Forecaster`` puts a tanh between the LSTM and its head. In the pendulum network,
# removing the tanh would have left only a straight line. Predict what removing it does
# to the validation MSE of {{ lstm_mse:.4f }} here, then run the cell. ``nn.Identity``
# passes its input through unchanged.
#
# .. hint:: Look at the last line of the LSTM that we wrote by hand.

torch.manual_seed(0)
plain = Forecaster()
plain.activation = nn.Identity()
fit(plain, train_x, train_y, steps=50)
plain_mse = mean_squared_error(predict(plain, val_x), val_y)
print(f"MSE without the tanh: {plain_mse:.4f}")

# %%
# .. solution::
#
# Very little changes, and what does is for the better. The LSTM is full of curved
# functions already, and its hidden state has just come out of a tanh. We keep the
# second one because :doc:`/lessons/under_the_hood/custom_autograd` will swap it for
# functions of our own.
#
# .. check:: 0.7 < plain_mse / lstm_mse < 1

# %%
# .. exercise:: Add noise
#
# Real measurements are noisy. Add noise with a standard deviation of 0.1 to the wave,
# so that no forecast can expect an MSE below 0.01. Predict the order of persistence,
# the ruler, and an autoregression on all twelve values. Then run the cell.
#
# .. hint:: Independent errors add their variances, each times the square of its weight.
#    The target has an error too.

torch.manual_seed(0)
noisy_x, noisy_y = sliding_windows(wave + 0.1 * torch.randn(400), length=12)
noisy_weights = autoregression(noisy_x[:280], noisy_y[:280], count=12)
held_x, held_y = noisy_x[280:], noisy_y[280:]
noisy_scores = {
    "persistence": mean_squared_error(held_x[:, -1], held_y),
    "ruler": mean_squared_error(2 * held_x[:, -1] - held_x[:, -2], held_y),
    "autoregression": mean_squared_error(held_x[:, :, 0] @ noisy_weights, held_y),
}
for name, mse in noisy_scores.items():
    print(f"{name:15} MSE {mse:.4f}")

# %%
# .. solution::
#
# The ruler now comes last. Its two values and the target each bring their noise, so it
# expects :math:`2^2 + 1^2 + 1^2 = 6` times the noise's variance. Persistence expects
# only twice the variance, plus its old error. The autoregression wins by spreading its
# weights over many values, so that their errors partly cancel. That is what a long
# window is for.
#
# .. check:: noisy_scores["autoregression"] < noisy_scores["persistence"] < noisy_scores["ruler"]
# .. check:: 0.035 < noisy_scores["ruler"] < 0.09 and noisy_weights.square().sum() < 0.7
