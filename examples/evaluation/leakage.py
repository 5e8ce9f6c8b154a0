"""
Can you trust your validation score?
====================================

You hold some rows back, the model does well on them, and then it fails on new data. The
first suspect is a leak: the held-back rows were not as unseen as they looked. We cause
the common leaks one at a time, measure each against the truth, and close it.

.. cover::

In the worst of them, validation promises an error of {{ shuffled.estimate:.1f }} MPa and
the network goes on to miss by {{ shuffled.truth:.1f }} MPa. The code that does this is the
code that you have used so far, and it has no bug in it.

:You will learn to: give training, validation and test rows their separate jobs, split by
   group and by time, cross-validate, and keep every choice away from the rows that judge it
:Read first: :doc:`/lessons/pendulum/pendulum_pitfalls`
:Reading time: 30 minutes
"""

from collections import namedtuple

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import grade
from groundup.metrics import rms_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, SHADE, use_style
from groundup.scaling import ScaledModel, Standardizer
from groundup.training import fit, predict

# sphinx_gallery_thumbnail_number = 4
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A score is a forecast
# ---------------------
# Nobody needs predictions for the validation rows, since we have their answers already.
# We score them to forecast the error on rows that do not exist yet. In real work you
# find out months later whether that forecast was right. In a simulation we can find out
# at once, by making thousands of *fresh* rows and scoring those.
#
# Our simulation is a concrete plant. The strength of one load, a *pour*, in megapascals
# (MPa), is known only after a sample has hardened for four weeks and been crushed. We
# would like to predict it on the day, from six readings such as moisture and
# temperature. Strength depends on three of the six, and on a seventh property that no
# sensor sees.


def measure(pours):
    """Turn true properties, (rows, 7), into readings, (rows, 6), and strengths."""
    seen, hidden = pours[:, :6], pours[:, 6:]
    strength = 40 + 4 * seen[:, :1] - 3 * seen[:, 1:2] + 2 * seen[:, 2:3] + 3 * hidden
    x = seen + 0.05 * torch.randn_like(seen)  # the sensors err a little
    y = strength + 0.5 * torch.randn_like(strength)  # so does the crushing test
    return x, y


fresh_x, fresh_y = measure(torch.randn(10_000, 7))
noise_floor = (3**2 + 0.5**2) ** 0.5  # the hidden property and the test's error
print(f"strengths vary by {fresh_y.std():.1f} MPa")
print(f"the noise floor is {noise_floor:.1f} MPa")

# %%
# Keep that noise floor in mind. No model can know the hidden property of a new pour, so
# no model can have an rms error below {{ noise_floor:.1f }} MPa on new pours.
#
# We will compare two *recipes*. A recipe takes training rows and returns a function
# that predicts. The first standardizes and trains a network, with the tools of
# :doc:`/lessons/pendulum/pendulum_pitfalls`. The second is our baseline, a linear fit,
# which ``torch.linalg.lstsq`` solves by least squares without any steps. We call it the
# line, for short.


def fit_network(x, y, scale_from=None):
    scale_x = Standardizer(x if scale_from is None else scale_from)
    scale_y = Standardizer(y)
    network = nn.Sequential(nn.Linear(x.shape[1], 64), nn.ReLU(), nn.Linear(64, 1))
    fit(network, scale_x(x), scale_y(y), steps=300, learning_rate=0.02)
    model = ScaledModel(network, scale_x, scale_y)
    return lambda new_x: predict(model, new_x)


def fit_line(x, y):
    x_mean, y_mean = x.mean(dim=0), y.mean()
    slopes = torch.linalg.lstsq(x - x_mean, y - y_mean, driver="gels").solution
    return lambda new_x: (new_x - x_mean) @ slopes + y_mean  # (rows, 1)


# %%
# When a shuffle is enough
# ------------------------
# The usual split shuffles the row numbers and cuts the list in two. Here it is as a
# function, which later lessons reuse. It has a generator of its own, so that you get
# the same split in every script. With a different shuffle each time, yesterday's
# training rows would be today's validation rows.

from groundup.data import split_rows

# %%
# ``audit`` follows a recipe on the training rows, and returns two rms errors: the
# *estimate* from the validation rows, and the *truth* from the fresh rows. First we
# give it the easy case, 1,000 rows from 1,000 unrelated pours.

Audit = namedtuple("Audit", ["estimate", "truth"])


def audit(name, recipe, x, y, train, val):
    model = recipe(x[train], y[train])
    estimate = rms_error(model(x[val]), y[val])
    truth = rms_error(model(fresh_x), fresh_y)
    print(f"{name:8} estimate {estimate:.2f}, truth {truth:.2f} MPa")
    return Audit(estimate, truth)


plain_x, plain_y = measure(torch.randn(1000, 7))
train, val = split_rows(1000)  # 800 and 200 row numbers
independent = audit("network", fit_network, plain_x, plain_y, train, val)

# %%
# The estimate is off by {{ abs(independent.estimate / independent.truth - 1):.0% }},
# and that is all that we can ask. For normally distributed errors, an rms taken over
# :math:`n` independent rows is itself uncertain by a fraction of about
# :math:`1/\sqrt{2n}`: 5% for these 200 rows, and 16% for 20. That error is luck, and
# goes either way. A leak errs one way only: it makes the score look better.
#
# .. check:: abs(independent.estimate / independent.truth - 1) < 0.13
# .. check:: noise_floor < independent.truth < 0.7 * fresh_y.std()
#
# Leak 1: rows that come in groups
# --------------------------------
# Pours are expensive and samples are cheap, so a more likely table has 100 pours with
# ten samples from each. It still has 1,000 rows. We shuffle and split it exactly as
# before.

pour = torch.arange(100).repeat_interleave(10)  # 0, 0, ..., 0, 1, 1, ..., 99
group_x, group_y = measure(torch.randn(100, 7)[pour])

shuffled = audit("network", fit_network, group_x, group_y, train, val)
shuffled_line = audit("line", fit_line, group_x, group_y, train, val)
also_trained_on = torch.isin(pour[val], pour[train]).float().mean()
print(f"validation rows of a known pour: {also_trained_on:.0%}")

# %%
# The network's true error is {{ shuffled.truth / shuffled.estimate:.1f }} times the
# estimate, which is far below the noise floor and so too good to be true. Every
# validation row comes from a pour that the network was trained on. Six readings are
# enough to recognize a pour, like a fingerprint, and the network has learned the
# strength that goes with each fingerprint, hidden property and all.
#
# This is **leakage**: information about the held-back rows reaches the model by a route
# that will not exist when the model is used. Here it does two kinds of harm. The score
# is wrong, and so is the decision that you would base on it. Validation says that the
# network is far better than the line, and on fresh rows the line wins. A leak rewards
# whichever model memorizes best.
#
# .. check:: shuffled.truth > 4 * shuffled.estimate and also_trained_on == 1
# .. check:: shuffled.estimate < 0.4 * min(shuffled_line.estimate, noise_floor)
# .. check:: shuffled_line.truth < 0.85 * shuffled.truth
#
# To see the leak, plot predicted against measured strength. This function keeps the
# 1,000 rows, and lets us choose how many come from each pour.


def repeat(samples):
    torch.manual_seed(1)
    x, y = measure(torch.randn(1000, 7)[torch.arange(1000) // samples])
    model = fit_network(x[train], y[train])
    _, panels = plt.subplots(1, 2, sharey=True, figsize=(5.6, 3.2))
    cases = [("validation", x[val], y[val], ORANGE), ("fresh", fresh_x, fresh_y, BLUE)]
    errors = []
    for axes, (name, x, y, colour) in zip(panels, cases, strict=True):
        errors.append(rms_error(model(x), y))
        axes.plot([20, 60], [20, 60], "--", color=INK, linewidth=1)
        axes.plot(y[:200], model(x[:200]), "o", color=colour, alpha=0.5)
        axes.set(xlim=(18, 62), ylim=(18, 62), xlabel="measured (MPa)")
        axes.set_title(f"{name} rows")
    panels[0].set_ylabel("predicted (MPa)")
    print(f"estimate {errors[0]:.2f}, truth {errors[1]:.2f} MPa")
    plt.show()
    return Audit(*errors)


five_each = repeat(5)

# %%
# .. description:: Predicted against measured strength, for validation rows on the left
#    and fresh rows on the right. With several samples from each pour, the validation
#    points hug the diagonal while the fresh points scatter widely about it.
# .. slider:: repeat
#    :over: [1, 2, 3, 5, 10, 20]
#    :label: Samples from each pour
#
# With five samples from each pour, the left panel is the one that would go in the
# report and the right panel is what the plant would get.
#
# .. check:: five_each.truth > 2.5 * five_each.estimate
#
# The fix: hold out whole groups
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# The model will be asked about new pours, so it must be validated on new pours. A
# **grouped split** shuffles the groups rather than the rows, and sends each row
# wherever its group went. ``torch.isin`` makes the mask.

_, val_pours = split_rows(100)  # 20 of the 100 pour numbers
held_out = torch.isin(pour, val_pours)  # (1000,), True for validation rows

grouped = audit("network", fit_network, group_x, group_y, ~held_out, held_out)
grouped_line = audit("line", fit_line, group_x, group_y, ~held_out, held_out)

# %%
# The network is no better than it was, but now we know how bad it is. The estimates are
# rough, though. These 200 validation rows hold only 20 independent pours, so the
# estimate is uncertain by about 16%. That is how the line can still score under the
# noise floor.
#
# .. check:: not torch.isin(pour[held_out], pour[~held_out]).any()
# .. check:: 0.7 * noise_floor < grouped_line.estimate < noise_floor
# .. check:: abs(grouped.estimate / grouped.truth - 1) < 0.35
#
# When groups are scarce, let them take turns. **Cross-validation** deals the groups
# into a few parts, called **folds**, holds out each fold in turn, and follows the
# recipe from scratch on the others. Every row ends up with a prediction from a model
# that never saw its group.


def cross_validate(recipe, x, y, fold):
    prediction = torch.empty_like(y)
    for number in fold.unique():
        out = fold == number
        prediction[out] = recipe(x[~out], y[~out])(x[out])
    return rms_error(prediction, y)


fold = (torch.randperm(100) % 5)[pour]  # one of five folds for each pour, then row
network_score = cross_validate(fit_network, group_x, group_y, fold)
line_score = cross_validate(fit_line, group_x, group_y, fold)
print(f"network {network_score:.2f} MPa, line {line_score:.2f} MPa")

# %%
# For five times the training, all 100 pours have had a say, and the line wins as it
# should: the law in ``measure`` is linear. Cross-validation scores a recipe, not one
# trained model. Once you have picked the recipe, follow it one last time on all the
# rows.
#
# .. check:: line_score < 0.9 * network_score
# .. check:: abs(network_score / grouped.truth - 1) < 0.2
#
# A group is whatever will be new when the model is used: a patient, a specimen, a
# speaker, a day in the laboratory. If you will only ever ask about more samples from
# these same 100 pours, then the shuffle was the right split all along.
#
# Leak 2: rows that follow each other in time
# -------------------------------------------
# Now the plant runs day and night, and logs one row an hour. There are no pour numbers.
# But the sand and the weather change slowly, so each hour resembles the one before. We
# simulate that by adding up random numbers over a sliding day: ``unfold`` lists every
# run of 24 rows. The log runs on for 10,000 hours beyond the 1,000 that we have, and
# those are now the fresh rows.

days = torch.randn(11_023, 7).unfold(0, 24, 1)  # (11000, 7, 24): each hour's last day
all_x, all_y = measure(days.sum(dim=2) / 24**0.5)  # the same spread as before
log_x, log_y = all_x[:1000], all_y[:1000]
fresh_x, fresh_y = all_x[1000:], all_y[1000:]

shuffled_hours = audit("shuffled", fit_network, log_x, log_y, train, val)

# %%
# Again the estimate is far below the noise floor. Nearly every validation hour has a
# training hour beside it, so we tested whether the network can fill a hole in the past.
# Its job is to predict the future.
#
# .. check:: shuffled_hours.estimate < 0.8 * noise_floor
# .. check:: shuffled_hours.truth > 1.6 * shuffled_hours.estimate
# .. check:: (torch.isin(val - 1, train) | torch.isin(val + 1, train)).float().mean() > 0.9
#
# A **time-ordered split** trains on the earlier rows and validates on the later ones.
# Between them we drop a *gap*, as long as the process remembers, so that the first
# validation rows have no close relatives either. Here that is 24 hours.

hour = torch.arange(1000)
earlier, later = hour[:776], hour[800:]
ordered = audit("in order", fit_network, log_x, log_y, earlier, later)

figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 4.2))
splits = [("Shuffled", train, val), ("In time order", earlier, later)]
for axes, (title, first, second) in zip(panels, splits, strict=True):
    axes.plot(first, log_y[first], "o", color=BLUE, markersize=3, label="training")
    axes.plot(second, log_y[second], "X", color=ORANGE, ms=6, label="validation")
    axes.set(xlim=(740, 840), ylabel="strength (MPa)", title=title)
panels[1].axvspan(776, 799, color=SHADE)
panels[1].text(788, 40, "gap", ha="center")
panels[1].set_xlabel("hour")
figure.legend(handles=panels[0].lines, loc="outside upper right", ncols=2)
plt.show()

# %%
# .. description:: A hundred hours of the slowly wandering log, drawn twice. In the
#    shuffled split, validation crosses sit between training dots. In the time-ordered
#    split the dots end at hour 775, and after a shaded gap only crosses follow.
#
# The estimate is now {{ ordered.estimate:.1f }} MPa against a true
# {{ ordered.truth:.1f }} MPa. It is rough for the same reason as before: 200 hours are
# only about eight independent days, and another stretch of the log could put it a third
# too high or too low.
#
# .. check:: abs(ordered.estimate / ordered.truth - 1) < 0.35
# .. check:: ordered.estimate > 1.4 * shuffled_hours.estimate
# .. check:: later.min() - earlier.max() > 24
#
# Three things to carry over to a log of your own. Sort it by its time column first,
# because files are not always in order. If you don't know how long the process
# remembers, plot the model's errors against time and see how long they keep one sign.
# And expect some optimism even so: our plant obeys the same law for ever, while real
# machines wear and suppliers change.
#
# Leak 3: preparing the data before splitting it
# ----------------------------------------------
# A correct split can still come too late. Anything that is computed from the table is
# part of the recipe, and must see the training rows only. The best-known case is
# standardizing with the mean and standard deviation of all rows. Let's go back to
# unrelated pours and measure it.

fresh_x, fresh_y = measure(torch.randn(10_000, 7))


def scale_on_all_rows(x, y):
    return fit_network(x, y, scale_from=plain_x)  # includes the validation rows


torch.manual_seed(2)
clean_scale = audit("clean", fit_network, plain_x, plain_y, train, val)
torch.manual_seed(2)  # the same starting weights
leaky_scale = audit("leaky", scale_on_all_rows, plain_x, plain_y, train, val)

# %%
# The leak moved the estimate by
# {{ abs(leaky_scale.estimate / clean_scale.estimate - 1):.1% }}, which is less than its
# ordinary luck. A mean over 1,000 rows says next to nothing about any one of them, and
# nothing about its strength. Close it anyway: that costs nothing, and when later rows
# drift away from earlier ones, their statistics do give away something of the future.
#
# .. check:: 0 < abs(leaky_scale.estimate / clean_scale.estimate - 1) < 0.05
#
# Preparation that looks at the *target* is another matter. Suppose that a new
# spectrometer gives 5,000 readings for each of 100 pours. That is too many columns for
# so few rows, so we keep the 20 that correlate best with strength. (The *correlation*
# of two columns is the mean of their product, once both are standardized.) In truth the
# instrument is unplugged, and every reading is a random number.


def best_columns(x, y):
    correlation = (Standardizer(x)(x) * Standardizer(y)(y)).mean(dim=0)  # (columns,)
    return correlation.abs().topk(20).indices


spectra, strengths = torch.randn(100, 5000), plain_y[:100]
row_fold = torch.arange(100) % 5  # these rows are unrelated, so any dealing will do

chosen = best_columns(spectra, strengths)  # the leak: every row had a vote
leaky_score = cross_validate(fit_line, spectra[:, chosen], strengths, row_fold)
print(f"guessing the mean: {strengths.std():.2f} MPa")
print(f"cross-validated:   {leaky_score:.2f} MPa")

# %%
# Cross-validation reports that random numbers predict strength. Among 5,000 columns,
# some match these 100 strengths by chance, and we picked them *because* they match, in
# every fold. The fix is to move the choice inside the recipe, where it sees only the
# rows that it is given.
#
# .. check:: leaky_score < 0.75 * strengths.std()


def choose_then_fit(x, y):
    columns = best_columns(x, y)
    line = fit_line(x[:, columns], y)
    return lambda new_x: line(new_x[:, columns])


clean_score = cross_validate(choose_then_fit, spectra, strengths, row_fold)
final_line = choose_then_fit(spectra, strengths)
spectra_truth = rms_error(final_line(torch.randn(1000, 5000)), fresh_y[:1000])
print(f"cross-validated: {clean_score:.2f} MPa")
print(f"fresh rows:      {spectra_truth:.2f} MPa")

# %%
# Now the score tells the truth, which is that this model is worse than guessing the
# mean. The same rule covers filling in blanks, dropping outliers and making extra
# copies of rare rows: split first.
#
# .. check:: abs(clean_score / spectra_truth - 1) < 0.25
# .. check:: min(clean_score, spectra_truth) > strengths.std()
#
# Leak 4: you
# -----------
# The last route runs through the person at the keyboard. You try an idea, keep it if
# the validation score improves, and try another. No validation row is ever trained on,
# yet each decision passes a little of them into the model.
#
# Here is that afternoon's work as a loop. There are 100 training rows and 30 validation
# rows, and 200 more that we lock away. Each of 500 ideas is one more column for the
# line, and all of the ideas are worthless.

wide_x = torch.cat([plain_x, torch.randn(1000, 500)], dim=1)  # 6 real columns, 500 not
wide_fresh = torch.cat([fresh_x, torch.randn(10_000, 500)], dim=1)
few_train, few_val, test = torch.arange(330).split([100, 30, 200])

ideas = [[]] + [[column] for column in range(6, 506)]  # first, no extra column at all
kept, best, history = list(range(6)), float("inf"), []
for idea in ideas:
    x = wide_x[:, kept + idea]
    line = fit_line(x[few_train], plain_y[few_train])
    score = rms_error(line(x[few_val]), plain_y[few_val])
    if score < best:
        kept, best, winner = kept + idea, score, line
        truth = rms_error(winner(wide_fresh[:, kept]), fresh_y)  # only we can know this
    history.append((best, truth))

# %%
# The loop never looks at ``truth``. We recorded it to draw beside the score that the
# loop did see.

seen, unseen = torch.tensor(history).T  # (501,) each
figure, axes = plt.subplots()
axes.plot(seen, color=ORANGE)
axes.plot(unseen, color=BLUE)
axes.axhline(noise_floor, color=INK, linestyle="--", linewidth=1)
axes.text(510, seen[-1], "validation", color=ORANGE, va="center")
axes.text(510, unseen[-1], "fresh rows", color=BLUE, va="center")
axes.text(610, noise_floor + 0.06, "noise floor", ha="right")
axes.set(xlim=(0, 615), xlabel="ideas tried", ylabel="rms error (MPa)")
plt.show()

# %%
# .. description:: Two errors against the number of ideas tried. Both start near the
#    noise floor. The validation error falls to {{ seen[-1]:.1f }} MPa, while the error
#    on fresh rows climbs to {{ unseen[-1]:.1f }} MPa.
#
# The loop kept {{ len(kept) - 6 }} ideas. Each looked like progress, and together they
# made the model worse. The best of many noisy scores is partly good and partly lucky,
# and the luck does not come along to new data.
#
# .. check:: seen[-1] < 0.6 * seen[0] and unseen[-1] > 1.1 * unseen[0]
#
# You cannot stop making choices, so you need a third set of rows that takes no part in
# them. These are the **test rows**, which we first used in
# :doc:`/lessons/first_steps/hello_world`. Set them aside first, by group or by time if
# the data call for it, and score them once, when every choice has been made.

test_score = rms_error(winner(wide_x[test][:, kept]), plain_y[test])
for name, error in [("validation", best), ("test", test_score), ("fresh", truth)]:
    print(f"{name:10} {error:.2f} MPa")

# %%
# The test rows cannot undo the damage, but they report it. If you now go back and
# change the model because of what they said, they have become validation rows, and you
# need new ones.
#
# .. check:: abs(test_score / truth - 1) < 0.13 and truth > 2 * best
#
# .. list-table::
#    :header-rows: 1
#
#    * - Rows
#      - What they decide
#      - How often they are used
#    * - training
#      - the parameters, the scaling, the columns to keep
#      - at every step
#    * - validation
#      - the recipe: which model, how large, how long to train
#      - once for each idea
#    * - test
#      - nothing: they give the number that you report
#      - once
#
# Every estimate against the truth
# --------------------------------
# Divide each estimate by its own model's error on fresh rows. An honest one lands near
# 100%.

results = {
    "groups": (shuffled, grouped),
    "time": (shuffled_hours, ordered),
    "columns\nchosen": ((leaky_score, spectra_truth), (clean_score, spectra_truth)),
    "ideas\ntried": ((best, truth), (test_score, truth)),
}
shares = torch.tensor([[100 * a / b for a, b in pair] for pair in results.values()])

figure, axes = plt.subplots()
rows = torch.arange(4)
axes.axvline(100, color=INK, linestyle="--", linewidth=1)
axes.hlines(rows, shares[:, 0], shares[:, 1], color=GREY, linewidth=1)
axes.plot(shares[:, 0], rows, "X", color=ORANGE, markersize=10)
axes.plot(shares[:, 1], rows, "o", color=GREEN, markersize=9)
axes.text(shares[0, 0], -0.25, "with the leak", color=ORANGE, ha="center")
axes.text(min(shares[0, 1], 98), -0.25, "leak closed", color=GREEN, ha="right")
axes.text(101.5, -0.55, "the truth")
axes.set_yticks(rows, list(results))
axes.set(xlim=(0, 130), ylim=(3.5, -0.8), xlabel="estimated error (% of true error)")
plt.show()

# %%
# .. description:: Estimated error as a percentage of the true error, for four leaks.
#    With the leak, the estimates lie between {{ shares[:, 0].min():.0f }}% and
#    {{ shares[:, 0].max():.0f }}%. With it closed, they lie between
#    {{ shares[:, 1].min():.0f }}% and {{ shares[:, 1].max():.0f }}%.
#
# With the leak closed, an estimate can still be too high or too low by chance, most of
# all when there are few independent rows. With the leak open it is far too low, and
# nothing warns you. So treat a surprisingly good score as a symptom.
#
# One last cause of such scores is beyond the help of any split: a column that is filled
# in only after the answer is known, such as the price that a pour was sold for. Ask of
# each input whether you will really have it at the moment of prediction.
#
# .. check:: shares[:, 0].max() < 65 < shares[:, 1].min()
#
# What to remember
# ----------------
# - Held-back rows must differ from the training rows in the same way that future rows
#   will. Split by group if rows share a source, and by time, with a gap, if they form a
#   log.
# - A score is as precise as the number of independent things behind it, which may be
#   far fewer than the rows. When they are few, cross-validate.
# - Split first. Scaling, choosing columns and everything else that learns from the
#   table belongs inside the recipe.
# - Choose with the validation rows. Report the test rows, and score them once.
#
# Exercises
# ---------
# .. exercise:: Split by group
#
# Real group labels are not numbered neatly from 0, and real groups differ in size.
# Write a split that holds out a fifth of the *groups*. ``group`` holds one whole number
# for each row. Return two tensors of row numbers, for training and for validation.
#
# .. hint:: ``group.unique()`` lists the labels. Split that list with ``split_rows``,
#    find the rows with ``torch.isin``, and use the mask to index
#    ``torch.arange(len(group))``.


def split_groups(group):
    # <solution>
    labels = group.unique()
    _, val_places = split_rows(len(labels))
    out = torch.isin(group, labels[val_places])
    rows = torch.arange(len(group))
    return rows[~out], rows[out]
    # <wrong>
    # return split_rows(len(group))
    # </solution>


# %%
def check_split_groups():
    for count in [10, 25, 40]:
        labels = [7 * n + 1000 for n in range(count) for _ in range(2 + n % 4)]
        group = torch.tensor(labels)[torch.randperm(len(labels))]
        first, second = map(torch.as_tensor, split_groups(group))
        assert first.ndim == second.ndim == 1, "return flat tensors, not columns"
        assert sorted(first.tolist() + second.tolist()) == list(range(len(group))), (
            "return row numbers, with every row on exactly one side"
        )
        trained, held = set(group[first].tolist()), set(group[second].tolist())
        assert not trained & held, f"group {min(trained & held)} is on both sides"
        assert len(held) == count // 5, (
            f"you held out {len(held)} of {count} groups, expected {count // 5}"
        )


grade(check_split_groups)

# %%
# .. solution::
#
# ``split_rows`` returns places in the list of labels, so ``labels[val_places]`` is
# needed to turn them into labels. To get test rows too, call the function twice: once
# on all rows, and again on the groups that remain.

# %%
# .. exercise:: Repair the split in time
#
# This function should send every row from time ``cut`` onwards to validation, and train
# on the rows that are more than ``gap`` earlier than ``cut``. It returns their row
# numbers, and works for our tidy log. Repair it for a file whose rows are out of order,
# or whose logger was sometimes switched off.
#
# .. hint:: The starter confuses a row's number with its time. Compare ``time`` itself
#    with ``cut``.


def split_in_time(time, cut, gap):
    rows = torch.arange(len(time))
    # <solution>
    return rows[time < cut - gap], rows[time >= cut]
    # <starter>
    # return rows[: cut - gap], rows[cut:]
    # <wrong>
    # return rows[time < cut], rows[time >= cut]
    # </solution>


# %%
def check_split_in_time():
    for count, cut, gap in [(60, 80, 10), (200, 300, 24)]:
        times = torch.randperm(2 * count)[:count].tolist()
        times += [cut, cut - 1, cut - gap, cut - gap - 1]  # on and beside the edges
        result = split_in_time(torch.tensor(times), cut, gap)
        first, second = map(torch.as_tensor, result)
        assert first.ndim == second.ndim == 1, "return flat tensors, not columns"
        assert first.dtype != torch.bool, "return row numbers, not masks"
        late = [row for row, time in enumerate(times) if time >= cut]
        early = [row for row, time in enumerate(times) if cut - time > gap]
        assert sorted(second.tolist()) == late, (
            f"validation should get the row numbers whose time is {cut} or more"
        )
        assert sorted(first.tolist()) == early, (
            f"training should get the row numbers whose time is below {cut - gap}"
        )


grade(check_split_in_time)

# %%
# .. solution::
#
# Comparing times needs no sorting, and keeps the gap a length of time however many rows
# fall in it. On our log it gives the same {{ len(split_in_time(hour, 800, 24)[0]) }}
# training rows as before.
#
# .. check:: torch.equal(split_in_time(hour, 800, 24)[0], earlier)

# %%
# .. exercise:: A file pasted in twice
#
# By accident, a table of 200 unrelated pours has been appended to itself. We shuffle
# and split its 400 rows. Predict what share of the validation rows have a twin among
# the training rows, and which of the two recipes will be flattered more. Then run the
# cell.
#
# .. hint:: Four rows in five are training rows. Which recipe can remember a single row?

twice_x, twice_y = plain_x[:200].repeat(2, 1), plain_y[:200].repeat(2, 1)
first, second = split_rows(400)
twins = torch.isin(second % 200, first % 200).float().mean()
print(f"validation rows with a twin: {twins:.0%}")
twice_network = audit("network", fit_network, twice_x, twice_y, first, second)
twice_line = audit("line", fit_line, twice_x, twice_y, first, second)

# %%
# .. solution::
#
# About four in five have a twin. The network remembers the twins, and its estimate is
# only {{ twice_network.estimate / twice_network.truth:.0% }} of its true error. The
# line has seven parameters and cannot remember much. Duplicates are groups without a
# label, so look for them: ``twice_x.unique(dim=0)`` has just
# {{ len(twice_x.unique(dim=0)) }} rows.
#
# .. check:: 0.65 < twins < 0.92 and twice_network.estimate < 0.65 * twice_network.truth
# .. check:: twice_line.estimate > 0.75 * twice_line.truth
