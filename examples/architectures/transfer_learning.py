"""
Learning from ten rows
======================

Can a network learn a task from ten examples? It can if it has already learned a related
one. Reusing it then beats starting afresh by a wide margin. But if the first task taught
it to ignore what the second one needs, reuse makes things worse.

.. cover::

We will train a network on cheap simulated data, and adapt it to scarce data from an
experiment. With ten rows it measures a pendulum's length to
{{ length_errors["fine-tuned"][0]:.0f }} cm, where the same network trained from a random
start misses by {{ length_errors["from scratch"][0]:.0f }} cm. The steps are the ones that
you would follow with a large downloaded network, but ours trains in a second, so we can
look inside it and see what it knows.

:You will learn to: give a trained network a new head, freeze and fine-tune it, and test
   whether that helped
:Read first: :doc:`/lessons/pendulum/pendulum_period` and
   :doc:`/lessons/training/optimizers`
:Reading time: 25 minutes
"""

import copy

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import rms_error
from groundup.plotting import BLUE, GREEN, GREY, ORANGE, use_style
from groundup.scaling import Standardizer
from groundup.training import fit, predict, train_step

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A task with few rows
# --------------------
# A sensor on a pendulum's pivot records its angle ten times a second for four seconds.
# From those 40 numbers we want the pendulum's length. Each row means building a
# pendulum and measuring it with a ruler, so we can afford ten.
#
# The function ``record`` stands in for the laboratory, and you can skip its details. It
# follows the equation of motion, with wide swings and air drag. Each recording starts
# at a random moment, and the sensor is both noisy and mounted a little askew, which
# adds an *offset* to all its readings.


def uniform(low, high, rows):
    return low + (high - low) * torch.rand(rows, 1)


def record(rows):
    length, drag = uniform(0.5, 1.5, rows), uniform(0.02, 0.2, rows)  # m, 1/rad
    angle, speed, angles = uniform(0.5, 1.3, rows), torch.zeros(rows, 1), []
    for _ in range(700):  # 7 s in steps of 0.01 s
        slowing = 9.81 / length * angle.sin() + drag * speed * speed.abs()
        speed = speed - 0.01 * slowing
        angle = angle + 0.01 * speed
        angles.append(angle)
    moments = torch.randint(300, (rows, 1)) + 10 * torch.arange(40)  # (rows, 40)
    offset = uniform(-0.2, 0.2, rows)  # rad
    readings = torch.cat(angles, dim=1).gather(1, moments) + offset
    return readings + 0.02 * torch.randn(rows, 40), 100 * length, offset.rad2deg()


# %%
# We make many more rows than ten, so that we can see later what more would have bought.
# The 1,000 validation rows are a luxury too: they let us compare methods precisely. The
# readings are in radians and vary by about 1 around zero, so they need no
# standardizing.

train_x, train_length, train_offset = record(1000)  # rad, cm, degrees
val_x, val_length, val_offset = record(1000)
time = torch.arange(40) / 10  # s

figure, panels = plt.subplots(3, sharex=True, sharey=True, figsize=(5.6, 3.8))
for axes, readings, length in zip(panels, train_x, train_length, strict=False):
    axes.plot(time, readings, "o-", color=BLUE, linewidth=1)
    axes.set_title(f"length {length.item():.0f} cm")
panels[1].set_ylabel("angle (rad)")
panels[2].set_xlabel("time (s)")
plt.show()

# %%
# .. description:: Three recordings of angle against time, each of about two swings.
#    They differ in period, in height and in where in the swing they begin.
#
# Our network has two named parts. The **body** turns a recording into 16 numbers, its
# *features*. The head, as in :doc:`/lessons/architectures/sine_lstm`, is a single
# linear layer that turns the features into an answer.


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(40, 64),
            nn.ReLU(),
            nn.Linear(64, 64),
            nn.ReLU(),
            nn.Linear(64, 16),
            nn.Tanh(),
        )
        self.head = nn.Linear(16, 1)

    def forward(self, readings):
        return self.head(self.body(readings))  # (rows, 40) -> (rows, 16) -> (rows, 1)


# %%
# First the baseline: train it **from scratch**, from random weights, on the ten rows.

few_x, few_length = train_x[:10], train_length[:10]
scale = Standardizer(few_length)


def error_in_cm(model, x=val_x, length=val_length):
    return rms_error(scale.undo(predict(model, x)), length)


scratch = Network()
fit(scratch, few_x, scale(few_length), steps=300, learning_rate=0.005)
mean_error = rms_error(few_length.mean().expand_as(val_length), val_length)
print(f"on its ten rows:      {error_in_cm(scratch, few_x, few_length):.1f} cm")
print(f"on validation rows:   {error_in_cm(scratch):.1f} cm")
print(f"always say the mean:  {mean_error:.1f} cm")

# %%
# It has memorized its rows, and on new ones it is not much better than always answering
# the mean. Longer training cannot help, since there is no training error left to
# remove. Ten rows are too few to show that the spacing of the peaks matters, and that
# their height and position mostly don't.
#
# .. check:: error_in_cm(scratch, few_x, few_length) < 0.5 and error_in_cm(scratch) > 0.6 * mean_error
#
# Learn something related first
# -----------------------------
# But a network can learn that from other data. A fading cosine looks much like a
# recording, and we can make any number of them, each labelled with its period. Training
# on such a plentiful task first is called **pretraining**. Using the result for another
# task is **transfer learning**.


def cosines(period, offset):
    rows = len(period)
    height = uniform(0.3, 1.3, rows) * torch.exp(-uniform(0, 0.3, rows) * time)
    wave = torch.cos(2 * torch.pi * (time / period + uniform(0, 1, rows)))
    return height * wave + offset + 0.02 * torch.randn(rows, 40)


def cosine_batch(rows):
    period = uniform(1.2, 3.0, rows)  # s
    return cosines(period, uniform(-0.2, 0.2, rows)), period - 2.1  # centred on zero


# %%
# Each step gets a fresh batch, so there is nothing to overfit.


def pretrain(model, make_batch, steps=1000):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        train_step(model, optimizer, *make_batch(128))
        schedule.step()


pretrained = Network()
pretrain(pretrained, cosine_batch)

cosine_x, cosine_y = cosine_batch(1000)
period_error = rms_error(predict(pretrained, cosine_x), cosine_y)
print(f"rms error on fresh cosines: {period_error:.3f} s")

# %%
# This network is good at periods. It has never seen a pendulum, though, and it answers
# in seconds where we want centimetres.
#
# .. check:: period_error < 0.025
#
# Keep the body, replace the head
# -------------------------------
# What it knows about waves is in its body, so we keep that and give it a new head. Then
# we **freeze** the body: with ``requires_grad`` off, its parameters get no gradient,
# and the optimizer skips them. ``copy.deepcopy`` matters here. A plain assignment would
# be a second name for the same network, and we would overwrite what we had just
# trained.


def train_new_head(pretrained, x, y):
    model = copy.deepcopy(pretrained)
    model.body.requires_grad_(False)
    model.head = nn.Linear(16, 1)  # a new layer is trainable
    fit(model, x, y, steps=200, learning_rate=0.02)
    return model


frozen = train_new_head(pretrained, few_x, scale(few_length))
trainable = sum(p.numel() for p in frozen.parameters() if p.requires_grad)
total = sum(p.numel() for p in frozen.parameters())
print(f"trained {trainable} of {total} parameters")
print(f"on validation rows: {error_in_cm(frozen):.1f} cm")

# %%
# The same ten rows now give {{ error_in_cm(frozen):.1f }} cm, down from
# {{ error_in_cm(scratch):.1f }} cm. They no longer have to teach what a period is, only
# how period and length are related.
#
# .. check:: trainable == 17 and error_in_cm(frozen) < 0.3 * error_in_cm(scratch)
#
# A freeze that didn't work raises no error, so check it once. Compare the
# ``state_dict``, which holds everything that the body remembers.


def unchanged(first, second):
    theirs = second.state_dict()
    return all(
        torch.equal(mine, theirs[name]) for name, mine in first.state_dict().items()
    )


print("body unchanged:", unchanged(frozen.body, pretrained.body))
print("head unchanged:", unchanged(frozen.head, pretrained.head))

# %%
# .. check:: unchanged(frozen.body, pretrained.body) and not unchanged(frozen.head, pretrained.head)
#
# Then let the body adapt, gently
# -------------------------------
# The frozen body is not quite right for the job. A wide swing is slower than a narrow
# one, so finding the length takes the height of the wave too, and the cosines never
# asked for that. To let the body learn more, we unfreeze it and go on training. This is
# **fine-tuning**. We do it after fitting the head, because a random head makes large
# errors, whose gradients would push the body about for no good reason.


def fine_tune(model, x, y, learning_rate=0.001):
    model = copy.deepcopy(model)
    model.body.requires_grad_(True)
    fit(model, x, y, steps=100, learning_rate=learning_rate)
    return model


# %%
# The learning rate is the setting to get right. Let's try several on the ten rows.

errors_by_rate = {}
print("  rate   its ten rows   validation")
for rate in [0.0001, 0.001, 0.01, 0.03]:
    tuned = fine_tune(frozen, few_x, scale(few_length), rate)
    errors_by_rate[rate] = error_in_cm(tuned)
    own_error = error_in_cm(tuned, few_x, few_length)
    print(f"{rate:6} {own_error:11.1f} cm {errors_by_rate[rate]:9.1f} cm")

# %%
# The two low rates roughly keep what we had, but gain nothing: the head alone could
# already fit ten rows. At 0.03 the error is back up to {{ errors_by_rate[0.03]:.1f }}
# cm. Adam's first steps move every weight by about the learning rate, and the body's
# weights are typically only {{ pretrained.body[2].weight.abs().median():.2f }} in size,
# so a few such steps wreck the features. Ten rows cannot rebuild them. Losing old
# knowledge while learning something new is called **catastrophic forgetting**.
# Fine-tune at a fraction of the pretraining rate; we will use 0.001, which leaves the
# body room to learn when there are more rows.
#
# .. check:: max(errors_by_rate[0.0001], errors_by_rate[0.001]) < 1.3 * error_in_cm(frozen)
# .. check:: min(errors_by_rate.values()) > 0.95 * error_in_cm(frozen) and error_in_cm(frozen, few_x, few_length) < 0.4 * error_in_cm(frozen)
# .. check:: not unchanged(tuned.body, frozen.body) and unchanged(frozen.body, pretrained.body)
# .. check:: errors_by_rate[0.03] > 2.5 * errors_by_rate[0.001]
# .. check:: 0.03 < pretrained.body[2].weight.abs().median() < 0.15
#
# How many rows is pretraining worth?
# -----------------------------------
# Which method is best depends on how many rows there are, so we run all three at five
# sizes. Fine-tuning and training from scratch each get 300 steps in all. Every run
# has a new random start, so the errors for ten rows will differ a little from those
# above.

sizes = [10, 30, 100, 300, 1000]


def compare(train_y, val_y):
    errors = {"from scratch": [], "frozen": [], "fine-tuned": []}
    for rows in sizes:
        scale = Standardizer(train_y[:rows])  # only the rows that we pretend to have
        x, y = train_x[:rows], scale(train_y[:rows])
        scratch = Network()
        fit(scratch, x, y, steps=300, learning_rate=0.005)
        frozen = train_new_head(pretrained, x, y)
        tuned = fine_tune(frozen, x, y)
        for name, model in zip(errors, [scratch, frozen, tuned], strict=True):
            errors[name].append(rms_error(scale.undo(predict(model, val_x)), val_y))
    return errors


# %%
# We print the validation errors, and plot them with both axes logarithmic.


def show_errors(errors, label, ticks, places):
    print(f"{label}\nrows  from scratch  frozen  fine-tuned")
    for rows, scratch, frozen, tuned in zip(sizes, *errors.values(), strict=True):
        print(f"{rows:4} {scratch:13.1f} {frozen:7.1f} {tuned:11.1f}")
    _, axes = plt.subplots()
    styles = [("s--", GREY), ("^:", BLUE), ("o-", GREEN)]
    for name, (style, colour), place in zip(errors, styles, places, strict=True):
        axes.loglog(sizes, errors[name], style, color=colour)
        axes.text(*place, name, color=colour)
    axes.set_xticks(sizes, map(str, sizes))
    axes.set_yticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.set(xlabel="training rows", ylabel=label)
    plt.show()


length_errors = compare(train_length, val_length)
places = [(19, 16), (550, 2.45), (30, 1.45)]
show_errors(length_errors, "rms error in length (cm)", [1, 3, 10, 30], places)

# %%
# .. description:: Validation error in the length against the number of training rows,
#    from 10 to 1,000. Training from scratch starts far above the other two and falls
#    steeply. The frozen network starts low but levels off. The fine-tuned network
#    starts as low and keeps falling.
#
# The three methods gain from more rows in different ways.
#
# - **From scratch** is worse with 30 rows than the pretrained networks are with 10.
# - **Frozen** levels off at {{ length_errors["frozen"][-1]:.1f }} cm. More rows cannot
#   improve features that are frozen, and in the end training from scratch overtakes it.
# - **Fine-tuned** has the good start and keeps improving. Its distance from the
#   from-scratch curve shrinks from
#   {{ length_errors["from scratch"][0] - length_errors["fine-tuned"][0]:.0f }} cm to
#   {{ abs(length_errors["from scratch"][-1] - length_errors["fine-tuned"][-1]):.1f }} cm.
#   Pretraining is worth most when rows are scarce.
#
# .. check:: length_errors["from scratch"][1] > 1.1 * max(length_errors["fine-tuned"][0], length_errors["frozen"][0])
# .. check:: length_errors["from scratch"][-1] < length_errors["frozen"][-1] and length_errors["frozen"][-1] > 0.75 * length_errors["frozen"][2]
# .. check:: length_errors["fine-tuned"][-1] < 0.7 * length_errors["frozen"][-1]
# .. check:: abs(length_errors["from scratch"][-1] - length_errors["fine-tuned"][-1]) < 1
#
# When it hurts
# -------------
# Now ask another question of the same recordings: what is the sensor's offset? It looks
# easier, since the offset is roughly the level that the wave swings about. We change
# only the target.

offset_errors = compare(train_offset, val_offset)
places = [(14, 0.75), (500, 5), (125, 1.2)]
show_errors(offset_errors, "rms error in offset (°)", [0.3, 1, 3, 10], places)

# %%
# .. description:: Validation error in the offset against the number of training rows.
#    The order is reversed: training from scratch is lowest throughout, the frozen
#    network stays level at the top, and the fine-tuned network comes down slowly
#    between them.
#
# With 30 rows, the fine-tuned network's error is
# {{ offset_errors["fine-tuned"][1] / offset_errors["from scratch"][1]:.0f }} times that
# of the one trained from scratch. The frozen one learns next to nothing even from 1,000
# rows: always answering the mean would miss by {{ val_offset.std():.1f }}°. When
# pretraining does harm like this, it is called **negative transfer**.
#
# .. check:: offset_errors["fine-tuned"][1] > 2 * offset_errors["from scratch"][1]
# .. check:: all(a < b for a, b in zip(offset_errors["from scratch"], offset_errors["fine-tuned"]))
# .. check:: min(offset_errors["frozen"]) > 0.85 * val_offset.std()
#
# To see the cause, look at the features themselves. We feed the pretrained body one
# clean cosine, and change first only its period and then only its offset.

periods = torch.linspace(1.2, 3.0, 60).unsqueeze(1)
offsets = torch.linspace(-0.2, 0.2, 60).unsqueeze(1)
phase = 2 * torch.pi * time
by_period = predict(pretrained.body, torch.cos(phase / periods))  # (60, 16)
by_offset = predict(pretrained.body, torch.cos(phase / 2) + offsets)

figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(5.6, 3))
left.plot(periods, by_period, color=BLUE, linewidth=0.8)
right.plot(offsets.rad2deg(), by_offset, color=ORANGE, linewidth=0.8)
left.set(xlabel="period (s)", ylabel="value of each feature")
right.set(xlabel="offset (°)")
plt.show()

# %%
# .. description:: The 16 features of the pretrained body. Against the period, most
#    sweep up or down over a wide range. Against the offset, they are nearly level
#    lines.
#
# The features follow the period and all but ignore the offset. That is just what we
# trained them to do. The cosines had random offsets which said nothing about the
# period, so the body learned to cancel them. Pretraining teaches a network what to
# throw away as well as what to keep, and no head can recover what the body has thrown
# away.
#
# .. check:: by_offset.std(dim=0).mean() < 0.15 * by_period.std(dim=0).mean()
#
# Pretrain on a broader task
# ^^^^^^^^^^^^^^^^^^^^^^^^^^
# One remedy is to train from scratch. The other is a first task that gives the body a
# reason to keep more. Let's pretrain again, with a head that has two outputs: the
# period and the offset.


def broad_batch(rows):
    period, offset = uniform(1.2, 3.0, rows), uniform(-0.2, 0.2, rows)
    both = torch.cat([period - 2.1, 5 * offset], dim=1)  # each from about -1 to 1
    return cosines(period, offset), both


broad = Network()
broad.head = nn.Linear(16, 2)
pretrain(broad, broad_batch)

# %%
# Then we freeze this one body, and give it a head for each task, from ten rows.

offset_scale = Standardizer(train_offset[:10])
for_length = train_new_head(broad, few_x, scale(few_length))
for_offset = train_new_head(broad, few_x, offset_scale(train_offset[:10]))
broad_error = rms_error(offset_scale.undo(predict(for_offset, val_x)), val_offset)

print(f"length: {error_in_cm(for_length):.1f} cm", end=", ")
print(f"from scratch {length_errors['from scratch'][0]:.1f} cm")
print(f"offset: {broad_error:.1f}°", end=", ")
print(f"from scratch {offset_errors['from scratch'][0]:.1f}°")

# %%
# Now it beats training from scratch on both. This is why the networks that people share
# are pretrained on very broad tasks, such as telling a thousand kinds of object apart
# or predicting the next word of any text: to do those, a body has to keep a great deal.
# Even so, it may have dropped the one thing you need. A network that learned to
# recognize a cat in any light may be a poor start for measuring brightness.
#
# .. check:: error_in_cm(for_length) < 0.4 * length_errors["from scratch"][0]
# .. check:: broad_error < 0.6 * offset_errors["from scratch"][0]
#
# .. tip:: With a network that someone else trained, ``print(model)`` shows the name of
#    its last layer, which is the head to replace. Prepare your inputs exactly as its
#    makers did, with their units and their mean and standard deviation, because its
#    body expects those.
#
# What to remember
# ----------------
# - With few rows, start from a network trained on a related task. A rough simulation
#   can supply that task.
# - Replace the head and train it with the body frozen. Then unfreeze, and fine-tune at
#   a low learning rate.
# - The gain is largest with the fewest rows, and fades as rows are added.
# - A body keeps what its first task needed and drops the rest. Always train from
#   scratch as well, and let the validation rows choose. If you have none to spare,
#   cross-validate, as in :doc:`/lessons/evaluation/leakage`.
#
# Exercises
# ---------
# .. exercise:: Two learning rates
#
# Between freezing and fine-tuning lies a popular compromise: train both parts at once,
# the body more slowly. Return one Adam optimizer that trains ``model.head`` at
# ``learning_rate`` and ``model.body`` at a tenth of it.
#
# .. hint:: Instead of the parameters, an optimizer accepts a list of *parameter
#    groups*, each a dictionary such as ``{"params": ..., "lr": ...}``.


def two_rates(model, learning_rate):
    # <solution>
    body = {"params": model.body.parameters(), "lr": learning_rate / 10}
    head = {"params": model.head.parameters(), "lr": learning_rate}
    return torch.optim.Adam([body, head])
    # <wrong>
    # return torch.optim.Adam(model.head.parameters(), lr=learning_rate)
    # </solution>


# %%
def check_two_rates():
    for rate in [0.02, 0.005]:
        model = Network()
        before = copy.deepcopy(model.state_dict())
        optimizer = two_rates(model, rate)
        assert isinstance(optimizer, torch.optim.Optimizer), "return an optimizer"
        train_step(model, optimizer, few_x, scale(few_length))
        for name, after in model.state_dict().items():
            move = (after - before[name]).abs().max()  # Adam's first step is its rate
            wanted = rate if name.startswith("head") else rate / 10
            expect(move, wanted, f"for the first step of {name} at rate {rate}", 1e-5)


grade(check_two_rates)

# %%
# .. solution::
#
# Each group can have its own learning rate, weight decay and other settings, and a
# schedule adjusts them all. A parameter that is in no group is never updated, but its
# gradient is still computed, so ``requires_grad_(False)`` is the cheaper way to freeze.

# %%
# .. exercise:: Frozen, but still moving
#
# Many pretrained bodies contain batch normalization, from
# :doc:`/lessons/training/deep_networks`. This cell freezes such a body and trains a
# head on it. Predict which entries of the body's ``state_dict`` will change, if any.
#
# .. hint:: ``requires_grad`` concerns gradients. Does everything in a ``state_dict``
#    change by gradient descent?

with_norm = Network()
with_norm.body = nn.Sequential(nn.Linear(40, 16), nn.BatchNorm1d(16))
with_norm.body.requires_grad_(False)
before = copy.deepcopy(with_norm.body.state_dict())

fit(with_norm, few_x, scale(few_length), steps=20)
after = with_norm.body.state_dict()
changed = [name for name in before if not torch.equal(before[name], after[name])]
print("changed:", *changed, sep="\n  ")

# %%
# .. solution::
#
# The weights stayed, but the running mean and variance of layer 1, the normalization,
# moved towards those of our ten rows. They are buffers, updated by every forward pass
# in training mode, with no gradient involved.
#
# To freeze them too, call ``model.body.eval()`` after every ``model.train()``. Or
# compute the features once with ``predict(model.body, x)`` and train the head on those,
# which is also faster.
#
# .. check:: changed == ["1.running_mean", "1.running_var", "1.num_batches_tracked"]
