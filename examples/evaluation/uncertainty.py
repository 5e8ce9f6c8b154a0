"""
Error bars that keep their promise
==================================

A prediction is more useful with a range around it, provided that a 90% range really holds
the answer nine times in ten. We build error bars in four ways and count. One of the four
comes with a guarantee, and we find out exactly where that ends.

.. cover::

The guaranteed one takes five lines and works on any model. It turns a network whose "90%"
ranges hold {{ lone_coverage:.0% }} of the answers into one whose ranges hold
{{ repaired["overfitted"]:.0% }}. Beyond the training data, all four fail.

:You will learn to: make a network predict its own noise, combine networks in an ensemble,
   build split conformal intervals, and measure whether any of them can be believed
:Read first: :doc:`/lessons/evaluation/leakage`
:Reading time: 35 minutes
"""

import math

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade, without
from groundup.metrics import rms_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, SHADE, use_style
from groundup.scaling import Standardizer
from groundup.training import fit, predict

# sphinx_gallery_thumbnail_number = 5
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# How far will the car go?
# ------------------------
# A driver sees a signal and brakes. The stopping distance is one second of reaction at
# full speed, plus a braking distance that grows with the square of the speed. No two
# stops are alike, and fast ones differ by more than slow ones. Our test track allows
# speeds from 20 to 100 km/h.


def true_mean(speed):
    v = speed / 3.6  # km/h -> m/s
    return 1.0 * v + v**2 / (2 * 7.0)  # m, for brakes that give 7 m/s²


def true_std(speed):
    return 0.08 * true_mean(speed)


def brake(rows, low=20, high=100):
    speed = low + (high - low) * torch.rand(rows, 1)
    return speed, true_mean(speed) + true_std(speed) * torch.randn(rows, 1)


train_x, train_y = brake(500)
val_x, val_y = brake(200)
fresh_x, fresh_y = brake(20_000)  # to mark our work, never to make choices

# %%
# We want a **prediction interval**: a range that will contain the *next stop* at a
# given speed. The share of new rows that land inside it is its **coverage**, and we
# will promise 90%. An interval from zero to infinity would cover everything, so the aim
# is to keep the promise with as little width as possible.
#
# Every method in this lesson is a function from speeds to a centre and a half-width, so
# one function can count for all of them.


def coverage(interval, x=fresh_x, y=fresh_y):
    centre, half_width = interval(x)  # (rows, 1) each, in metres
    return ((y - centre).abs() <= half_width).float().mean().item()


def report(name, interval):
    slow, fast = fresh_x[:, 0] < 40, fresh_x[:, 0] > 80
    parts = [coverage(interval, fresh_x[rows], fresh_y[rows]) for rows in (slow, fast)]
    width = 2 * interval(fresh_x)[1].mean().item()
    print(f"{name}: covers {coverage(interval):.1%}")
    print(f"  slow stops {parts[0]:.0%}, fast stops {parts[1]:.0%}")
    print(f"  mean width {width:.1f} m")
    return *parts, width


z = torch.distributions.Normal(0, 1).icdf(torch.tensor(0.95)).item()
ideal = report("true law", lambda x: (true_mean(x), z * true_std(x)))

# %%
# A normal distribution has 90% of its values within {{ z:.3f }} standard deviations of
# the mean, leaving 5% on each side. That number is ``z``, which ``icdf`` found as the
# value with 95% below it. With the true mean and standard deviation, it gives the
# coverage to match: about 90% overall, and also for slow stops (below 40 km/h) and fast
# ones (above 80 km/h).
#
# .. check:: abs(ideal[0] - 0.9) < 0.015 and abs(ideal[1] - 0.9) < 0.015
#
# One error bar for everything
# ----------------------------
# The obvious method uses what we have already. Train with the mean squared error, take
# the rms error on the validation rows as the standard deviation, and multiply by ``z``.

scale_x, scale_y = Standardizer(train_x), Standardizer(train_y)


def new_network(outputs):
    return nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, outputs))


plain = new_network(outputs=1)
fit(plain, scale_x(train_x), scale_y(train_y), steps=400)


def plain_mean(x):
    return scale_y.undo(predict(plain, scale_x(x)))


typical_miss = rms_error(plain_mean(val_x), val_y)


def constant_bar(x):
    return plain_mean(x), torch.full_like(x, z * typical_miss)


constant = report("constant", constant_bar)

# %%
# Overall that is close to the promise, but not at either end. Draw it to see why.


def draw_band(axes, interval, colour, top_speed=100):
    speed = torch.linspace(20, top_speed, 100).unsqueeze(1)
    centre, half_width = interval(speed)
    low, high = (centre - half_width)[:, 0], (centre + half_width)[:, 0]
    axes.fill_between(speed[:, 0], low, high, color=colour, alpha=0.3, linewidth=0)
    axes.plot(speed, centre, color=colour, linewidth=1.2)
    axes.set(xlabel="speed (km/h)", ylabel="stopping distance (m)")


def draw_misses(axes, interval, x=fresh_x[:300], y=fresh_y[:300]):
    centre, half_width = interval(x)
    missed = (y - centre).abs() > half_width
    axes.plot(x[~missed], y[~missed], ".", color=GREY, label="covered")
    axes.plot(x[missed], y[missed], "x", color=ORANGE, markersize=5, label="missed")


figure, axes = plt.subplots()
draw_band(axes, constant_bar, BLUE)
draw_misses(axes, constant_bar)
axes.legend()
plt.show()

# %%
# .. description:: Fresh stops around a band of constant width. At low speeds the points
#    fill only the middle of the band. At high speeds they spill out of it, and nearly
#    all of the misses are there.
#
# The band is wastefully wide for slow stops, and covers only {{ constant[1]:.0% }} of
# the fast ones, where a miss matters most. An average can be right while its parts are
# wrong.
#
# .. check:: abs(coverage(constant_bar) - 0.9) < 0.04 and constant[0] > 0.99 and constant[1] < 0.78
#
# Let the network predict its own noise
# -------------------------------------
# Give the network a second output, for the *variance* :math:`\sigma^2` at each speed:
# the square of the standard deviation. We have no measured variances to train it on,
# and need none. Ask instead that the measured distance :math:`y` be as probable as
# possible under a normal, or *Gaussian*, distribution with the network's mean
# :math:`\mu` and variance. Minus the logarithm of that distribution's density at
# :math:`y`, without its constant, is the **negative log-likelihood**:
#
# .. math:: \text{loss} = \frac{1}{2} \left( \frac{(y - \mu)^2}{\sigma^2} + \ln \sigma^2 \right).
#
# A large variance excuses a miss in the first term, and is charged for in the second.
# The sum is least when :math:`\sigma^2` equals the mean squared miss. With a fixed
# variance, it is just the mean squared error again.
#
# A variance must be positive, so the second output goes through the **softplus**,
# :math:`\ln(1 + e^u)`, a ReLU with its corner rounded. Dividing by a small variance
# makes this loss jumpy, so we finish with some steps at a low learning rate.


def mean_and_variance(output):  # (rows, 2) -> two of (rows, 1)
    return output[:, :1], nn.functional.softplus(output[:, 1:]) + 1e-6


def gaussian_loss(output, y):
    mean, variance = mean_and_variance(output)
    return nn.functional.gaussian_nll_loss(mean, y, variance)  # the formula above


def train_gaussian(x, y, steps):
    scale_x, scale_y = Standardizer(x), Standardizer(y)
    network = new_network(outputs=2)
    fit(network, scale_x(x), scale_y(y), steps, 0.01, gaussian_loss)
    fit(network, scale_x(x), scale_y(y), 150, 0.0005, gaussian_loss)  # settle down

    def mean_and_std(x):  # in metres
        mean, variance = mean_and_variance(predict(network, scale_x(x)))
        return scale_y.undo(mean), variance.sqrt() * scale_y.std  # a spread: no offset

    return mean_and_std


# %%
# Take care when converting the output. A standard deviation goes back to metres by
# multiplying only; ``scale_y.undo`` would add the mean distance to it. Now multiply it
# by ``z``, and count again.


def times(factor, model):
    def interval(x):
        mean, std = model(x)
        return mean, factor * std

    return interval


gaussian = train_gaussian(train_x, train_y, steps=400)
learned = report("learned", times(z, gaussian))
std_error = (gaussian(fresh_x)[1] / true_std(fresh_x) - 1).abs().mean()

figure, axes = plt.subplots()
draw_band(axes, times(z, gaussian), BLUE)
draw_misses(axes, times(z, gaussian))
axes.legend()
plt.show()

# %%
# .. description:: The same stops with a band that opens like a trumpet, narrow at low
#    speeds and wide at high ones. The misses are now spread along its whole length.
#
# The coverage is close to 90% at both ends, from a band that is narrower on average.
# The predicted standard deviation is typically within {{ std_error:.0% }} of the true
# one, although the network saw only one distance for each speed.
#
# .. check:: abs(learned[0] - 0.9) < 0.06 and abs(learned[1] - 0.9) < 0.06
# .. check:: learned[2] < constant[2] and std_error < 0.12
#
# With few rows it fools itself
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# That variance was learned from the misses on the *training* rows. Where the network
# overfits, those misses are too small, and so is the variance. Suppose that we could
# afford only 15 stops.

torch.manual_seed(1)
few_x, few_y = brake(15)
lone = train_gaussian(few_x, few_y, steps=500)
report("one network", times(z, lone))
lone_coverage = coverage(times(z, lone))
ratio = lone(fresh_x)[1] / true_std(fresh_x)
print(f"its std is {ratio.min():.2f} to {ratio.max():.1f} times the truth")

# %%
# It promises 90% and delivers {{ lone_coverage:.0% }}, from a band that is *wider* on
# average than the true law's. The variance has overfitted too: the band pinches almost
# shut at some speeds and balloons at others.
#
# There are two reasons to be unsure of a prediction, and this network knows of only one.
# The first is noise: stops differ, and would still differ if we had a million rows. The
# second is ignorance: 15 rows leave the curve itself in doubt. You will see these called
# **aleatoric** and **epistemic** uncertainty.
#
# .. check:: lone_coverage < 0.8 and ratio.min() < 0.25 and ratio.max() > 2
# .. check:: 2 * z * lone(fresh_x)[1].mean() > ideal[2]
#
# Ask several networks
# --------------------
# To measure ignorance, train several networks from different random starts, and see how
# much they disagree. Used together they are an **ensemble**. Its mean is the mean of
# its members' means, and its variance is the sum of two parts: the mean of their
# variances, and the variance of their means.


def ensemble(members):
    def mean_and_std(x):
        answers = [member(x) for member in members]
        means = torch.stack([mean for mean, _ in answers])  # (members, rows, 1)
        stds = torch.stack([std for _, std in answers])
        noise = stds.square().mean(dim=0)  # (rows, 1)
        disagreement = means.var(dim=0, correction=0)  # divide by 5 members, not 4
        return means.mean(dim=0), (noise + disagreement).sqrt()

    return mean_and_std


same_rows = [lone, *(train_gaussian(few_x, few_y, steps=500) for _ in range(4))]
report("five starts", times(z, ensemble(same_rows)))
same_coverage = coverage(times(z, ensemble(same_rows)))

# %%
# Five times the work, and the coverage is still only {{ same_coverage:.1% }}. The
# members saw the same 15 rows and were misled by the same noise, and an error that they
# share does not show up as disagreement. Large networks with many inputs have more room
# to differ. For ours, we must vary the data too.
#
# .. check:: same_coverage < 0.82
# .. check:: abs(ensemble([lambda x: (x, 3 * x), lambda x: (9 * x, 3 * x)])(torch.ones(1))[1] - 5) < 1e-5
#
# We cannot repeat the experiment, but we can imitate that: give each member 15 rows
# drawn at random from our 15, so that some come twice and some not at all. This is the
# **bootstrap**, which an exercise in :doc:`/lessons/pendulum/pendulum_physics` used to
# put an error bar on g.

draws = torch.randint(15, (5, 15))  # row numbers for each member
resampled = [train_gaussian(few_x[rows], few_y[rows], steps=500) for rows in draws]
report("five resamples", times(z, ensemble(resampled)))
resampled_coverage = coverage(times(z, ensemble(resampled)))

# %%
# To see what changed, draw the members of both ensembles. We subtract the true mean, so
# that a perfect member would lie along zero.

speeds = torch.linspace(20, 100, 200).unsqueeze(1)
figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 4.6))
spreads = []
for axes, members in zip(panels, [same_rows, resampled], strict=True):
    curves = torch.cat([member(speeds)[0] for member in members], dim=1)  # (200, 5)
    spreads.append(curves.std(dim=1).mean())
    axes.plot(speeds, curves - true_mean(speeds), color=BLUE, linewidth=1)
    axes.plot(few_x, few_y - true_mean(few_x), "o", color=GREY, markersize=6)
    axes.axhline(0, color=INK, linestyle="--", linewidth=1)
panels[0].set(title="Five starts, the same rows")
panels[1].set(title="Five starts, resampled rows", xlabel="speed (km/h)")
figure.supylabel("distance minus the true mean (m)", fontsize=11)
plt.show()

# %%
# .. description:: Five networks' predictions and the 15 training rows, each minus the
#    true mean. Trained on the same rows, the five curves stray from zero together.
#    Trained on resampled rows, they fan out.
#
# Now the curves differ where the rows leave room for doubt, and the coverage rises to
# {{ resampled_coverage:.1% }}. That is a real gain, but nothing steers it to 90%. With
# another 15 stops it could land well away from that.
#
# .. check:: resampled_coverage > same_coverage + 0.03 and spreads[1] > 1.5 * spreads[0]
#
# Measure the misses: conformal intervals
# ---------------------------------------
# So far we have asked models how wrong they are. We could measure it. Keep back
# :math:`n` **calibration rows**, which take no part in training or in any choice, and
# find the size of the model's miss on each.
#
# Now think of the miss on the next new row. If that row comes from the same source,
# nothing singles it out among the :math:`n + 1` misses: it is equally likely to be the
# smallest, the second smallest, or any other. So the chance that it is no larger than
# the :math:`k`-th smallest calibration miss is :math:`k / (n + 1)`. For a chance of at
# least 90%, take
#
# .. math:: k = \lceil 0.9 \, (n + 1) \rceil,
#
# where the brackets mean rounding up. With 19 calibration rows, that is the 18th
# smallest miss. Use this *conformal quantile* as the half-width, and you have a
# **split conformal interval**.


def conformal_quantile(misses, percent=90):
    rank = math.ceil((misses.numel() + 1) * percent / 100)
    if rank > misses.numel():  # too few rows to promise that much
        return math.inf
    return misses.flatten().kthvalue(rank).values.item()


torch.manual_seed(2)
cal_x, cal_y = brake(300)
margin = conformal_quantile((cal_y - plain_mean(cal_x)).abs())


def conformal_bar(x):
    return plain_mean(x), torch.full_like(x, margin)


print(f"half-width {margin:.1f} m")
conformal = report("conformal", conformal_bar)

# %%
# One set of calibration rows can land a little above or below 90%, as we will see.
#
# The argument never mentioned a normal distribution, or whether the model is any good.
# But look at what it promises: 90% of *all* new rows. It says nothing about the fast
# ones in particular, and a band of one width has the same fault as before.
#
# .. check:: abs(coverage(conformal_bar) - 0.9) < 0.045 and conformal[1] < 0.8
# .. check:: conformal_quantile(torch.arange(1.0, 20)) == 18 and conformal_quantile(torch.arange(1.0, 21)) == 19
#
# The two ideas fit together. Measure each miss in units of the network's own predicted
# standard deviation. The conformal quantile of those is a factor to use in place of
# ``z``. The network supplies the shape of the band, and the calibration rows supply its
# size.


def misses_of(model, x, y):
    mean, std = model(x)
    return (y - mean).abs() / std


repaired, widths, factors = {}, {}, {}
for name, model in [("learned", gaussian), ("overfitted", lone)]:
    factors[name] = conformal_quantile(misses_of(model, cal_x, cal_y))
    interval = times(factors[name], model)
    widths[name] = report(f"{name} × {factors[name]:.2f}", interval)[2]
    repaired[name] = coverage(interval)

# %%
# For the good network the factor is close to ``z``, so little changes. The overfitted
# one gets a factor of {{ factors["overfitted"]:.1f }}, and now it keeps its promise
# too, at the price of a band {{ widths["overfitted"]:.1f }} m wide against
# {{ widths["learned"]:.1f }} m. One factor cannot mend the band's shape, so the misses
# bunch up where it pinches, at speeds between the slow stops and the fast. (With 315
# real stops you would of course train on most of them, and calibrate on perhaps a
# quarter.)
#
# .. check:: coverage(times(factors["overfitted"], lone), fresh_x[(fresh_x[:, 0] - 60).abs() < 20], fresh_y[(fresh_x[:, 0] - 60).abs() < 20]) < repaired["overfitted"] - 0.04
# .. check:: abs(factors["learned"] / z - 1) < 0.15 and factors["overfitted"] > 1.3 * z
# .. check:: abs(repaired["learned"] - 0.9) < 0.045 and abs(repaired["overfitted"] - 0.9) < 0.045
# .. check:: widths["overfitted"] > 1.1 * widths["learned"]
#
# Everything rests on the calibration rows being new to the model. With only 15 stops,
# why not calibrate on those?

cheap_factor = conformal_quantile(misses_of(lone, few_x, few_y))
report("on training rows", times(cheap_factor, lone))

# %%
# That is a leak (see :doc:`/lessons/evaluation/leakage`). The network was fitted to
# make these very misses small, so the miss on a new row tends to be larger than they
# are.
#
# .. check:: coverage(times(cheap_factor, lone)) < 0.85
#
# How many calibration rows?
# ^^^^^^^^^^^^^^^^^^^^^^^^^^
# Fewer than nine cannot support a 90% promise at all, and ``conformal_quantile`` then
# returns infinity. With enough, the 90% is an average over all the calibration sets that
# you might have drawn. You draw one, and it may be lucky or unlucky. Let's draw a
# thousand, and measure the coverage that each would give. ``torch.searchsorted`` counts
# how many of the sorted fresh misses lie below each set's limit.
#
# .. check:: conformal_quantile(torch.ones(8)) == math.inf and conformal_quantile(torch.ones(9)) == 1

fresh_misses = misses_of(lone, fresh_x, fresh_y).flatten().sort().values


def draw_many(rows):
    torch.manual_seed(3)
    sets = misses_of(lone, *brake(1000 * rows)).reshape(1000, rows)
    limits = torch.tensor([conformal_quantile(misses) for misses in sets])
    covered = 100 * torch.searchsorted(fresh_misses, limits) / len(fresh_misses)
    low, high = covered.quantile(torch.tensor([0.05, 0.95]))
    print(f"{rows} rows: mean coverage {covered.mean():.1f}%")
    print(f"nine sets in ten give {low:.0f}% to {high:.0f}%")
    _, axes = plt.subplots(figsize=(5.6, 3))
    axes.hist(covered, bins=range(60, 101), color=GREEN)
    axes.axvline(90, color=INK, linestyle="--", linewidth=1)
    axes.text(89.5, 290, "promised", ha="right")
    axes.set(xlim=(60, 100), ylim=(0, 320))
    axes.set(xlabel="coverage (%)", ylabel="calibration sets")
    plt.show()
    return covered


small_sets = draw_many(19)

# %%
# .. description:: A histogram of the coverage given by a thousand calibration sets.
#    With 19 rows in each it is broad, with a tail below 80%, and its mean is 90%. With
#    more rows it narrows around 90%.
# .. slider:: draw_many
#    :over: [9, 19, 49, 99, 199, 499]
#    :label: Calibration rows
#
# The mean is {{ small_sets.mean():.1f }}%, and the argument said 18/20. But with 19
# rows, {{ (small_sets < 80).float().mean():.0% }} of the sets cover less than 80%. The
# standard deviation of the coverage is about :math:`\sqrt{0.9 \times 0.1 / n}`: seven
# percentage points here, three with 100 rows, and one with 1,000.
#
# .. check:: abs(small_sets.mean() - 90) < 0.8 and 0.03 < (small_sets < 80).float().mean() < 0.14
# .. check:: abs(small_sets.std() / (100 * (0.09 / 19) ** 0.5) - 1) < 0.15
#
# Where the promise ends
# ----------------------
# The argument had one assumption: that the new row and the calibration rows could swap
# places without anyone being able to tell. Such rows are called **exchangeable**. A
# stop from 140 km/h is not exchangeable with stops from the test track. Let's take our
# best interval onto the motorway.

best = times(factors["learned"], gaussian)
road_x, road_y = brake(20_000, low=20, high=160)

figure, axes = plt.subplots()
axes.axvspan(20, 100, color=SHADE)
draw_band(axes, best, GREEN, top_speed=160)
draw_misses(axes, best, road_x[:300], road_y[:300])
axes.text(97, 3, "test track", ha="right")
axes.set_xlim(20, 162)
axes.legend(loc="upper left")
plt.show()

# %%
# .. description:: The conformal band from 20 to 160 km/h. It holds the stops on the
#    shaded test track. Beyond 100 km/h the stops keep curving upwards while the band
#    bends over, and soon every stop is missed.
#
# The tanh units level off, as they did for
# :doc:`the pendulum </lessons/pendulum/pendulum_period>`, and the predicted variance is
# one more output with no rows to guide it. Would any of the other methods have noticed?
# For a fair contest, we make a bootstrap ensemble from all 500 training rows.

draws = torch.randint(500, (5, 500))
members = [train_gaussian(train_x[rows], train_y[rows], steps=400) for rows in draws]
methods = {
    "constant": (constant_bar, GREY, "s"),
    "learned": (times(z, gaussian), BLUE, "x"),
    "ensemble": (times(z, ensemble(members)), PURPLE, "^"),
    "conformal": (best, GREEN, "o"),
}
middles = torch.arange(25, 160, 10)
bands = [(road_x[:, 0] - middle).abs() < 5 for middle in middles]

# %%
# We count the coverage separately in each band of 10 km/h.

figure, axes = plt.subplots()
axes.axvspan(20, 100, color=SHADE)
axes.axhline(90, color=INK, linestyle="--", linewidth=1)
by_speed = torch.empty(4, len(middles))  # (methods, bands)
for row, (name, (interval, colour, marker)) in enumerate(methods.items()):
    shares = [coverage(interval, road_x[band], road_y[band]) for band in bands]
    by_speed[row] = torch.tensor(shares)
    axes.plot(middles, 100 * by_speed[row], marker=marker, color=colour, label=name)
axes.text(160, 92, "promised", ha="right")
axes.text(97, 3, "test track", ha="right")
axes.set(xlim=(20, 162), xlabel="speed (km/h)", ylabel="coverage (%)")
axes.legend(loc="lower left")
plt.show()

# %%
# .. description:: Coverage against speed for the four methods. On the test track three
#    stay near the promised 90%, while the constant bar slides from 100% to well below
#    it. Beyond 100 km/h all four plunge towards zero.
#
# Above 140 km/h, the best of the four covers
# {{ by_speed[:, -2:].mean(dim=1).max():.1% }} of the stops. An error bar describes the
# errors on rows like the ones it was made from. So store the range of the training
# inputs with your model, and refuse or flag any question outside it.
#
# .. check:: by_speed[:, -2:].max() < 0.2 and (by_speed[1:, :8].mean(dim=1) - 0.9).abs().max() < 0.045
#
# If you must answer there, you need rows from there. As calibration rows, they restore
# the promise with no retraining.

far_x, far_y = brake(99, low=120, high=160)
far_factor = conformal_quantile(misses_of(gaussian, far_x, far_y))
far = road_x[:, 0] > 120
far_coverage = coverage(times(far_factor, gaussian), road_x[far], road_y[far])
far_width = 2 * far_factor * gaussian(road_x[far])[1].mean()
print(f"above 120 km/h: covers {far_coverage:.0%}")
print(f"  mean width {far_width:.0f} m")

# %%
# An interval {{ far_width:.0f }} m wide is of little use to a driver, but it is an
# honest account of what this network knows. The next step would be to train on such
# rows.
#
# .. check:: abs(far_coverage - 0.9) < 0.08 and far_width > 2 * (2 * z * true_std(road_x[far])).mean()
#
# Exchangeability can also fail with every input in range. If your rows come in groups,
# calibrate on groups that the model has not seen, and remember that the number of
# groups decides how much the coverage varies. If they come in time order, calibrate on
# the latest rows. In both cases the guarantee becomes an approximation, so measure the
# coverage on test rows, and go on measuring it in use.
#
# What to remember
# ----------------
# - An error bar is a claim that you can test. Count the coverage on held-back rows,
#   overall and in the parts that you care about.
# - A second output and the negative log-likelihood let a network learn where the noise
#   is large. It overfits like any other output.
# - An ensemble reveals the errors on which its members differ, and none that they
#   share.
# - For a split conformal interval, sort the misses on :math:`n` untouched rows and take
#   number :math:`\lceil 0.9\,(n + 1) \rceil`. It covers 90% on average, for any model,
#   of rows that are exchangeable with those.
#
# Exercises
# ---------
# .. exercise:: The quantile that falls short
#
# It looks simpler to ask for the 90% quantile of the misses directly: the value with
# 90% of them below it. Predict the mean coverage that this gives with ten calibration
# rows. How far short of 90% does it fall?
#
# .. hint:: With ten values, ``quantile(0.9)`` lies just above the ninth smallest. How
#    many places are there for the next miss?

sets = misses_of(gaussian, *brake(20_000 * 11)).reshape(20_000, 11)
ten, next_miss = sets[:, :10], sets[:, 10]
naive_coverage = (next_miss <= ten.quantile(0.9, dim=1)).float().mean()
print(f"mean coverage {naive_coverage:.1%}")

# %%
# .. solution::
#
# The ninth smallest of ten covers 9/11 of new rows, or 82%, and lying a little above it
# brings that to {{ naive_coverage:.1% }}. The :math:`n + 1` in the rank counts the new
# row. It hardly matters for a thousand calibration rows, but it does for a few dozen.
#
# .. check:: 9 / 11 < naive_coverage < 0.85

# %%
# .. exercise:: A limit on one side
#
# A driver does not mind stopping short. Write a function that returns the margin to
# *add* to a prediction so that at least ``percent`` in 100 new stops end at or before
# the sum. ``predicted`` and ``measured`` are columns for the calibration rows.
#
# .. hint:: The counting argument works for any way of scoring a miss. Keep the sign,
#    and reuse ``conformal_quantile``.


def safety_margin(predicted, measured, percent):
    # <solution>
    return conformal_quantile(measured - predicted, percent)
    # <wrong>
    # return conformal_quantile((measured - predicted).abs(), percent)
    # </solution>


# %%
def check_safety_margin():
    for rows, percent in [(19, 90), (50, 80), (120, 95)]:
        predicted = 50 * torch.rand(rows, 1)
        measured = predicted + 4 * torch.randn(rows, 1) - 2
        overshoots = sorted((measured - predicted)[:, 0].tolist())
        place = next(k for k in range(rows) if 100 * (k + 1) >= percent * (rows + 1))
        result = safety_margin(predicted, measured, percent)
        expect(result, overshoots[place], f"for {rows} rows at {percent}%")


grade(check_safety_margin)

# %%
# .. solution::
#
# For the plain network, a 90% limit needs a margin of
# {{ safety_margin(plain_mean(cal_x), cal_y, 90):.1f }} m, where the two-sided interval
# needed {{ margin:.1f }} m. All of the allowed misses are now spent on the side that
# matters.
#
# .. check:: safety_margin(plain_mean(cal_x), cal_y, 90) < 0.85 * margin

# %%
# .. exercise:: Write the loss yourself
#
# Many networks output :math:`s = \ln \sigma^2`, which can be any number and so needs no
# softplus. Write the negative log-likelihood for that form, averaged over the rows and
# without its constant. Don't call PyTorch's own.
#
# .. hint:: Put :math:`\sigma^2 = e^s` into the formula. Think what the network would do
#    if you left out its second term.


def log_variance_loss(mean, log_variance, y):
    # <solution>
    return 0.5 * ((y - mean).square() * (-log_variance).exp() + log_variance).mean()
    # <wrong>
    # return 0.5 * ((y - mean).square() * (-log_variance).exp()).mean()
    # </solution>


# %%
def check_log_variance_loss():
    for rows in [2, 6, 50]:
        mean, log_variance, y = torch.randn(3, rows, 1)
        normal = torch.distributions.Normal(mean, (log_variance / 2).exp())
        expected = -normal.log_prob(y).mean() - 0.5 * math.log(2 * math.pi)
        with without(nn.functional.gaussian_nll_loss):
            result = log_variance_loss(mean, log_variance, y)
        expect(result, expected, f"for {rows} rows")


grade(check_log_variance_loss)

# %%
# .. solution::
#
# Without the second term, the network could lower the loss for ever by raising the
# variance, and would have no need to learn the mean at all.
