"""
From your file to a model that knows its limits
===============================================

You have a table of measurements and want to predict one column from the others. What
stands between that file and a saved model that you could hand to a colleague, with an
error bar and a warning for questions that it cannot answer?

.. cover::

We build the whole route, on a stand-in file whose true law we know. The download is a
template: search it for ``CHANGE THESE``, put in your path and your target, and it runs
on your table.

:You will learn to: read an untidy file safely, fit a small network with L-BFGS, hold it
   against simple rivals, and save it with its scaling, its interval and its range
:Read first: :doc:`/lessons/evaluation/leakage`,
   :doc:`/lessons/evaluation/regularization` and :doc:`/lessons/evaluation/uncertainty`
:Reading time: 35 minutes
"""

import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from groundup.assessment import draw_fit, judge_misses, rival_answers, write_report  # noqa: F401
from groundup.exercises import expect, grade
from groundup.lbfgs import Curvature, lbfgs  # noqa: F401
from groundup.metrics import rms_error  # noqa: F401
from groundup.model_files import read_model_file  # noqa: F401
from groundup.pendulum import exact_period
from groundup.plotting import BLUE, GREY, INK, ORANGE, SHADE, use_style
from groundup.scaling import ScaledModel, Standardizer  # noqa: F401
from groundup.selection import (
    check_request,
    choose_data,
    columns_as_tensor,
    describe_split,
    training_ranges,
)
from groundup.tables import read_table
from groundup.training import fit_and_validate, predict  # noqa: F401

# sphinx_gallery_thumbnail_number = 3
# sphinx_gallery_requires = ["openpyxl"]
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# The one cell to edit
# --------------------
# The **target** is the column to predict, and the input columns are also called
# **features**. With ``PATH`` left at ``None``, the lesson uses its stand-in. Your file is
# only ever read.

# CHANGE THESE TWO
PATH = None  # your file, such as "results.csv" or r"C:\data\results.xlsx"
TARGET = "period"  # the column to predict

# And these, if they apply. Messages call them features=, groups= and time=.
FEATURES = None  # a list of input columns; None takes all the measurements
GROUPS = None  # the column that names the specimen, patient or run of each row
TIME = None  # or the column of times, if you will be predicting later rows
READ_OPTIONS = {}  # what read_table asks for, such as {"missing": [-9999]}

# %%
# Step 1: read the file, and doubt it
# -----------------------------------
# The stand-in is a pendulum again. This time its length varies too, the room temperature
# is logged although it plays no part, and a wall stops the long pendulums from swinging
# wide. The stopwatch errs by 0.01 s.

noise = 0.01  # s


def swings(count, seed):
    rng = np.random.default_rng(seed)
    length = rng.uniform(0.2, 2, count).round(3)
    widest = np.minimum(150, 60 / length)  # the wall
    amplitude = rng.uniform(5, widest).round(1)
    exact = exact_period(torch.tensor(amplitude), torch.tensor(length)).numpy()
    room = rng.normal(20, 2, count).round(1)
    period = (exact + rng.normal(0, noise, count)).round(3)
    columns = {"amplitude": amplitude, "length": length, "room": room, "period": period}
    return pd.DataFrame(columns)


# %%
# We save it as a logger in a German laboratory might: with a title, a line of units,
# semicolons and decimal commas. One reading is blank. Another failed, and the logger
# wrote −9999 in its place.

log = swings(500, seed=1)
log.insert(0, "time", pd.date_range("2026-05-04 09:00", periods=500, freq="min"))
log.loc[[17, 140], "period"] = [np.nan, -9999]
names, *lines = log.to_csv(sep=";", decimal=",", index=False).splitlines()
lines = ["Pendulum log", "", names, ";deg;m;degC;s", *lines]

scratch = tempfile.TemporaryDirectory()
sample_file = Path(scratch.name, "timings.csv")
sample_file.write_text("\n".join(lines))
print(*lines[:6], sep="\n")

# %%
# **pandas** is Python's library for tables, and a **DataFrame** is its table, with named
# columns. pandas refuses this file until you describe the layout. That kind of failure is
# harmless, because you see it. The dangerous moment comes when the errors stop.

hasty = pd.read_csv(sample_file, sep=";", decimal=",", skiprows=[0, 1, 3]).dropna()
sound = hasty[hasty["period"] > 0]
print("              mean (s)  slope (s/m)")
for label, part in [("as read", hasty), ("less one row", sound)]:
    slope = np.polyfit(part["length"], part["period"], deg=1)[0]
    mean = part["period"].mean()
    print(f"{label:12} {mean:9.2f} {slope:12.2f}")

# %%
# With no warning, one cell in {{ len(hasty) }} has made the mean period
# {{ hasty["period"].mean():.0f }} s, and ruined the slope of period against length. Any fit by
# squared error would spend all its effort on that row.
#
# .. check:: hasty["period"].mean() < -10 and np.polyfit(hasty["length"], hasty["period"], 1)[0] > 20 * slope and 1.5 < sound["period"].mean() < 3
#
# ``read_table``, in the folded code above, lets pandas do the parsing and keeps to one rule:
# where a file can mean only one thing, read it and say what was passed over; where it could
# mean two, stop and ask.

try:
    read_table(sample_file)
except ValueError as error:
    complaint = str(error)
    print(textwrap.fill(complaint, 40))

# %%
# .. check:: "line 145" in complaint and "'period'" in complaint and "-9999" in complaint
#
# We know that no period is negative, so we answer the question. From here on, ``table`` is
# your table if you gave one. Read the summary before you go further: a wrong unit or a
# slipped decimal point shows first in a minimum or a maximum.

sample = read_table(sample_file, missing=[-9999], verbose=PATH is None)
scratch.cleanup()

table = sample if PATH is None else read_table(PATH, **READ_OPTIONS)
summary = table.select_dtypes("number").agg(["count", "min", "median", "max"])
print(summary.T.to_string(float_format="{:.10g}".format))

# %%
# .. check:: np.array_equal(sample["length"], log["length"]) and sample["period"].count() == 498
#
# Each row is labelled with its line in the file, so later messages point to a place that
# you can open and look at. :doc:`/own_data` lists the forms that are read and refused.
#
# Step 2: choose the columns, and split the rows
# ----------------------------------------------
# A time stamp or a sample number makes a treacherous input: the network can use it to
# recognize rows, and every future value lies outside its range. So ``choose_data`` takes only
# the measurements, drops the rows with gaps, and tells you about both.

target, groups, time = check_request(table, TARGET, GROUPS, TIME)
rows, features, notes = choose_data(table, target, FEATURES, groups or time)
print("inputs:", ", ".join(features))
for note in notes:
    print(textwrap.fill(note, 40))

# %%
# .. check:: features == ["amplitude", "length", "room"] and len(rows) == 498
#
# Look through that list for the one mistake that no code can catch: a column that you will
# not have when you need the prediction, or that was worked out from the target. If you
# find one, set ``FEATURES``.
#
# The three splits of :doc:`/lessons/evaluation/leakage` turn out to be one idea. Give every
# row a place in a queue: its own, its group's, or that of its time. Shuffle the places
# unless they are times. Then cut a tenth off the back for testing and another for
# validation, never cutting through a place.

from groundup.selection import split_three_ways

train, val, test = split_three_ways(rows, groups, time, seed=0)
known = torch.cat([train, val])
features, ranges = training_ranges(rows, features, target, train, known, notes)
x = columns_as_tensor(rows, features)  # (rows, features), float64
y = columns_as_tensor(rows, [target])  # (rows, 1)
print(textwrap.fill(describe_split(rows, (train, val, test), groups, time), 40))

# %%
# .. check:: sorted(torch.cat([train, val, test]).tolist()) == list(range(len(rows)))
#
# The tensors stay in ``float64`` until they are standardized. In ``float32`` a frequency
# of ten million hertz has no room for tenths, and the tenths may be your whole experiment.
#
# Step 3: train without a learning rate
# -------------------------------------
# A template cannot ask you to tune anything, so it needs a network and an optimizer that suit
# most tables as they come. Two small hidden layers will do. After each comes ``nn.SiLU``,
# a ReLU that bends gradually, because measured laws tend to be smooth. We will come back
# to ``steepness``.

from groundup.smooth_fit import table_network  # noqa: I001

# %%
# The optimizer is **L-BFGS**. It works out how the loss curves from the way that recent
# gradients have changed, aims at the bottom of that bowl, and shortens the step if the loss
# fails to fall. It compares each gradient with the last, so it needs the same rows for many steps
# in a row. :doc:`The next lesson </lessons/training/optimizers>` says more.
#
# PyTorch has it as ``torch.optim.LBFGS``. We use
# a short version of our own, ``lbfgs`` in the folded code, which has less overhead on a network
# this small. Because it scores trial points for itself, you hand it a **closure**: a function that
# computes the loss afresh each time it is called.
#
# Our loss has three parts:
#
# - The *logarithm* of the mean squared error. Halving the error then earns the same reward
#   on precise data as on noisy data, so one strength of penalty serves both.
# - ``size``, the sum of the squared parameters, is weight decay. It keeps the curve smooth.
# - ``use_of_inputs`` charges for each input column, steeply for the first bit of weight and
#   little for more. That nudges the network to ignore an input that does not help.
#
# Both penalties are divided by the number of rows (300 at least), so they fade as the evidence
# grows. Their strengths were chosen on a handful of test problems, and checked on others.

from groundup.smooth_fit import penalized_loss  # noqa: F401

# %%
# We train in rounds of ten steps. ``lbfgs`` returns an iterator that takes one step each time it is
# asked for an item, so ``islice`` can draw ten at a time.
#
# You can skip the lines about ``is_long`` on a first reading. A very long table makes every step slow,
# yet a few thousand of its rows give much the same gradient as all of them. So such a table gets a
# fresh sample for each round, and a ``Curvature`` object carries what L-BFGS has learned
# about the bowl from one sample to the next.

from groundup.smooth_fit import train_in_rounds  # noqa: F401

# %%
# Around that goes the early stopping of :doc:`/lessons/evaluation/regularization`, with a real
# copy of the best state. A slow fit reports its progress every few seconds.

from groundup.smooth_fit import train_until_best

# %%
# Let's race it against the course's usual recipe, Adam at a learning rate of 0.01 on the plain
# squared error, from the same starting weights.

scale_x, scale_y = Standardizer(x[train]), Standardizer(y[train])
inputs, targets = scale_x(x).float(), scale_y(y).float()
parts = (inputs[train], targets[train]), (inputs[val], targets[val])

network = table_network(len(features), seed=0)
lbfgs_rms = train_until_best(network, *parts, verbose=True)[:, 1] * scale_y.std.item()
_, adam_losses = fit_and_validate(table_network(len(features), seed=0), *parts, 500)
adam_rms = adam_losses.sqrt() * scale_y.std.item()

figure, axes = plt.subplots()
axes.semilogy(torch.arange(1, 501), adam_rms, "--", color=GREY, label="Adam")
axes.semilogy(10 * torch.arange(len(lbfgs_rms)), lbfgs_rms, color=BLUE, label="L-BFGS")
if PATH is None:
    axes.axhline(noise, color=INK, linestyle=":", linewidth=1, label="stopwatch noise")
unit = table.attrs["units"].get(target) or f"units of {target}"
axes.set(xlabel="step", ylabel=f"validation rms error ({unit})")
axes.legend()
plt.show()

# %%
# .. description:: Validation error against step, on a logarithmic scale. L-BFGS drops almost to
#    the stopwatch noise within about a hundred steps, and later stops. Adam falls more slowly.
#
# After 50 steps L-BFGS misses by {{ lbfgs_rms[5]:.3f }} s and Adam by {{ adam_rms[49]:.3f }} s.
# L-BFGS stops by itself at step {{ 10 * (len(lbfgs_rms) - 1) }}, close to the noise floor. Each of
# its steps is more work than Adam's, but there was no rate or run length to choose.
#
# .. check:: lbfgs_rms[5] < 0.6 * adam_rms[49] and lbfgs_rms.min() < 1.5 * noise
# .. check:: len(lbfgs_rms) < 80
# .. check:: abs(rms_error(predict(network, inputs[val]), targets[val]) * scale_y.std.item() / lbfgs_rms.min() - 1) < 1e-5
#
# Now wrap the scaling and the training together, so that the result takes and gives original
# units. Two things are new. A gentle start can stall on a law that wiggles, so a poor fit gets
# more tries, with a higher ``steepness``. And once the validation rows have picked the best state their job
# is done. A small table cannot spare them, so the fit ends with a short run on all the rows of both sets.

from groundup.regression import fit_scaled_network  # noqa: F401, I001

# %%
# Step 4: keep everything in one object
# -------------------------------------
# The test rows have chosen nothing, so they can do two jobs. Their rms miss is the score. And
# their misses, sorted, give the split conformal interval of
# :doc:`/lessons/evaluation/uncertainty`.

from groundup.assessment import interval_margin  # noqa: F401

# %%
# Weights alone are not a model. Whoever uses it next month also needs the scaling, the names
# of the columns, the margin and the range of the data, so all of these go into one file. It
# holds only tensors and plain Python values, which ``torch.load`` can read without running any
# code. And it is written under another name first, then renamed, so that a crash halfway
# cannot destroy the previous model.

from groundup.model_files import write_model_file  # noqa: F401

# %%
# A ``dataclass`` is a class whose ``__init__`` Python writes from a list of fields. Notice that
# ``predict`` finds its inputs by name, so columns in another order cannot mislead it. And ``save``
# keeps the test rows out of the file, so that you can share a model without sharing them.

from groundup.regression import Regressor  # noqa: F401

# %%
# Step 5: fit, and read the report
# --------------------------------
# ``fit_regressor`` is the steps above, in order, with one addition. An error means little until
# you know what a simpler method would score, so the mean and a linear fit sit the same test. With
# a split by time, so does repeating the last value.

from groundup.regression import fit_regressor

model = fit_regressor(table, TARGET, FEATURES, groups=GROUPS, time=TIME)

# %%
# The network misses by {{ model.errors["network"]:.3f }} s, about the stopwatch's own error, and the
# linear fit by {{ model.errors["linear fit"] / model.errors["network"]:.0f }} times as much. Had it been
# close, the report would have said that the network is no better. In that case use the linear fit:
# it is easier to explain, and you have learned something about your data.
#
# .. check:: 0.7 * noise < model.errors["network"] < 1.6 * noise
# .. check:: 1.1 * noise < model.margin < 2.5 * noise
# .. check:: model.errors["linear fit"] > 4 * model.errors["network"]
#
# One number can hide a pattern, so look at the **residuals** too: measured minus predicted, row
# by row.

model.plot()
plt.show()

# %%
# .. description:: Above, training and validation error fall together and level off. Below, the test
#    rows' residuals scatter evenly around zero, nearly all inside the shaded interval.
#
# You hope for a shapeless band like this one. A curve in it means that the network has missed
# some structure. A funnel means that the noise grows with the target, so one margin is too wide
# at one end and too narrow at the other: try predicting the target's logarithm. A lone far point
# is often a typing error, and ``model.residuals`` gives its line.
#
# .. check:: abs(model.residuals["residual"].mean()) < 0.6 * model.errors["network"]
# .. check:: abs(model.residuals.abs().corr().iloc[0, 1]) < 0.45
#
# Step 6: save it, load it, ask it
# --------------------------------
# Loading builds an empty network of the right shape and fills in the saved numbers, the scaling
# among them.

from groundup.regression import load_regressor

# %%
# We ask about a typical row, and then about the same row with its first input pushed beyond the
# data. To ask your own questions, pass any table with the same column names, such as
# ``read_table("new.csv")``. Each run replaces the model file of the run before.

model_file = f"{Path(PATH or 'timings').stem}_regressor.pt"
model.save(model_file)
loaded = load_regressor(model_file)

questions = pd.DataFrame([rows[model.features].median()] * 2, dtype=float)
questions.index = ["typical", "beyond"]
low, high = model.ranges[model.features[0]]
questions.iloc[1, 0] = high + 0.2 * (high - low)
answers = loaded.predict(questions)
print("saved in", model_file)
decimals = 1 - int(np.floor(np.log10(model.margin)))  # two digits of the margin
shown = pd.concat([questions, answers.round(decimals)], axis=1)
print(shown.T.to_string(float_format="{:.10g}".format))

# %%
# The second question gets a number and an interval like any other, for a network always answers. Only
# ``outside`` tells you that nobody has measured there.
#
# .. check:: answers.equals(model.predict(questions)) and answers["outside"].tolist() == [False, True]
# .. check:: loaded.residuals.empty and len(model.residuals) == len(test)
#
# Does it really know its limits?
# -------------------------------
# This last part needs the true law, so it always uses the stand-in. We put three sets of fresh
# swings to the model: some like those that it learned from, some longer than any that it saw, and
# some long *and* wide, as if the wall had been taken down.

demo = fit_regressor(sample, "period", verbose=False)
usual = swings(2000, seed=2)
rng = np.random.default_rng(3)


def moved(amplitudes, lengths):
    amplitude, length = rng.uniform(*amplitudes, 2000), rng.uniform(*lengths, 2000)
    exact = exact_period(torch.tensor(amplitude), torch.tensor(length)).numpy()
    period = exact + rng.normal(0, noise, 2000)
    return usual.assign(amplitude=amplitude, length=length, period=period)


# %%
# For each set, count the rows that are flagged and the rows that the interval catches.

trials = {
    "usual": usual,
    "longer": moved((5, 30), (3, 4)),
    "long and wide": moved((110, 140), (1.5, 1.9)),
}
flagged, covered = {}, {}
print("Fresh swings of the stand-in pendulum:")
print("              flagged  in the interval")
for name, fresh in trials.items():
    reply = demo.predict(fresh)
    flagged[name] = reply["outside"].mean()
    covered[name] = fresh["period"].between(reply["lower"], reply["upper"]).mean()
    print(f"{name:13} {flagged[name]:7.0%} {covered[name]:16.0%}")

# %%
# On the usual swings the interval catches {{ covered["usual"]:.0% }}. The promise was 90% on
# average, and a margin taken from {{ len(demo.residuals) }} test rows can be several points off. On
# the longer pendulums it fails, and every one of them is flagged. The third line matters
# most: the interval fails there too, and hardly any row is flagged. A map shows why.
#
# .. check:: 0.8 < covered["usual"] < 0.99 and flagged["usual"] < 0.05
# .. check:: covered["longer"] < 0.5 and flagged["longer"] == 1
# .. check:: covered["long and wide"] < 0.5 and flagged["long and wide"] < 0.05

degrees, metres = np.meshgrid(np.linspace(0, 175, 90), np.linspace(0.05, 2.7, 90))
grid = {"amplitude": degrees.ravel(), "length": metres.ravel(), "room": 20}
guess = demo.predict(grid)["prediction"].to_numpy().reshape(degrees.shape)
miss = abs(guess - exact_period(torch.tensor(degrees), torch.tensor(metres)).numpy())
(left, right), (bottom, top) = demo.ranges["amplitude"], demo.ranges["length"]
corner = demo.predict({"amplitude": [right], "length": [top], "room": [20]}).iloc[0]
corner_miss = abs(corner["prediction"] - exact_period(right, top).item())

figure, axes = plt.subplots(figsize=(5.6, 4.2))
axes.contourf(degrees, metres, miss, [0, demo.margin], colors=[SHADE])
axes.plot(sample["amplitude"], sample["length"], ".", color=BLUE)
box = [left, right, right, left, left], [bottom, bottom, top, top, bottom]
axes.plot(*box, "--", color=INK, linewidth=1.2)
axes.text(left, top + 0.07, "flagged outside this box", color=INK)
axes.plot(right, top, "o", color=ORANGE, markersize=8)
warning = f"{corner_miss:.2f} s off,\nand not flagged"
axes.text(right, top + 0.1, warning, color=ORANGE, ha="center")
axes.set(xlabel="amplitude (°)", ylabel="length (m)")
axes.set_title("Shaded: right to within the margin. Dots: the data")
plt.show()

# %%
# .. description:: A map of amplitude against length. The measurements fill an L-shaped region, and
#    the shaded area where the model is right covers them. A dashed box encloses their ranges. Its upper
#    right corner holds no measurements, and there the model is wrong.
#
# In the far corner the model is {{ corner_miss:.2f }} s off, against a margin of
# {{ demo.margin:.3f }} s. (Shading far from the data is luck, mostly where the error changes
# sign. Without the true law you could not tell where it lies.)
#
# .. check:: corner_miss > 3 * demo.margin and not corner["outside"]
#
# ``outside`` looks at one column at a time, so it draws a box around the data. We measured wide
# swings, and we measured long pendulums, but never both at once. So a flag means that you should
# not trust the answer, while no flag does not prove that you can. When your inputs move together,
# plot them against each other as here. The first exercise builds a sharper alarm.
#
# What to remember
# ----------------
# - A file that loads has not necessarily been read correctly. Look at each column's range, and at
#   what was left out.
# - Only you know whether rows come in groups or in time order, and which columns you will have
#   when you predict.
# - For a small network on a table, L-BFGS with early stopping needs no learning rate.
# - Report the test error beside the mean's and a linear fit's.
# - Save the scaling, the column names, the margin and the range with the weights. The interval
#   holds for rows like those that you measured.
#
# Exercises
# ---------
# .. exercise:: Sound the alarm in the empty corner
#
# Write a function that returns, for each question, the distance to the nearest known row. Measure
# it in standard units, so that no column counts for more because of its unit. Both arguments are in
# original units, with shapes (questions, features) and (rows, features). Return shape (questions,).
#
# .. hint:: Make one ``Standardizer`` from the known rows and apply it to both. ``torch.cdist``
#    gives the distance between every pair of rows.


def distance_to_data(asked, seen):
    # <solution>
    scale = Standardizer(seen)
    return torch.cdist(scale(asked), scale(seen)).min(dim=1).values
    # <wrong>
    # return torch.cdist(asked, seen).min(dim=1).values
    # </solution>


# %%
def check_distance_to_data():
    columns = columns_as_tensor(usual, ["amplitude", "length", "room"])
    for asked, seen in [(columns[:4], columns[4:90]), (x[test[:5]], x[train])]:
        spread = seen.std(dim=0, correction=0)
        nearest = [((seen - row) / spread).norm(dim=1).min() for row in asked]
        case = f"for {len(asked)} questions and {len(seen)} rows"
        expect(
            distance_to_data(asked, seen), torch.stack(nearest), case, tolerance=0.02
        )


grade(check_distance_to_data)

# %%
# .. solution::
#
# Take amplitude and length, the two inputs that matter. The usual swings lie a median of
# {{ distance_to_data(columns_as_tensor(usual, features[:2]), x[known, :2]).median():.2f }} standard
# deviations from a known row, and the long, wide ones at least
# {{ distance_to_data(columns_as_tensor(trials["long and wide"], features[:2]), x[known, :2]).min():.1f }}.
# For a threshold, use the largest distance among your test rows, since those are the rows that
# vouch for the interval. With many inputs every row is far from all the others, and this alarm
# loses its edge.
#
# .. check:: distance_to_data(columns_as_tensor(trials["long and wide"], features[:2]), x[known, :2]).min() > distance_to_data(x[test, :2], x[known, :2]).max()

# %%
# .. exercise:: Shuffle the answers
#
# Shuffle the target column, so that it has nothing to do with the inputs, and fit again. The network
# has more parameters than the stand-in has training rows. Predict its test error, and what the
# report will say.
#
# .. hint:: Which rows decide when training stops, and can anything help on those?

shuffled = rows.copy()
shuffled[target] = np.random.default_rng(0).permutation(rows[target])
print("With the target shuffled on purpose:")
nonsense = fit_regressor(shuffled, target, features, groups=groups, time=time)

# %%
# .. solution::
#
# It misses by {{ nonsense.errors["network"]:.2f }} s and the mean by {{ nonsense.errors["mean"]:.2f }} s, and
# the report says that the network is no better. Whatever it memorizes is useless on the validation rows,
# so early stopping keeps a state that has learned next to nothing. Try this on any pipeline that you build:
# if it scores well on shuffled answers, the answers are leaking in.
#
# .. check:: 0.9 < nonsense.errors["network"] / nonsense.errors["mean"] < 1.15 and "no better" in str(nonsense)
# .. check:: sum(p.numel() for p in nonsense.network.parameters()) > len(train)
