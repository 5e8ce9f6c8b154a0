"""
A first network learns to multiply
==================================

Can a neural network with five hidden units learn to multiply two numbers, from examples
alone? We build one, train it, save it and load it again. Then we train forty more, and
find that their scores fall into three sharp groups.

.. cover::

The network is small enough to take apart, so by the end you will know what each group
has learned, and why its score is what it is.

:You will learn to: write a network as a class, train it, score it with R², save and
   load it, and tell how much of a result is luck
:Read first: :doc:`/lessons/first_steps/validation_loop`
:Reading time: 35 minutes
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, use_style
from groundup.training import predict, train_step

# sphinx_gallery_thumbnail_number = 3
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# The examples
# ------------
# Each row has two inputs, drawn evenly from 0 to 1, and its target is their product.
# You can picture the rows as points in a square, and the target as a height above it.
# There is no noise this time, so every miss is the network's own.
#
# We make three sets. We are going to compare many networks on the validation rows and
# pick one, and the winner of a contest tends to have been a little lucky. So the **test
# rows** stay unused until the choice is made, and are scored once.


def make_rows(count):
    x = torch.rand(count, 2)  # (rows, 2)
    return x, (x[:, 0] * x[:, 1]).unsqueeze(1)  # the targets are a column, (rows, 1)


train_x, train_y = make_rows(1000)
val_x, val_y = make_rows(1000)
test_x, test_y = make_rows(1000)
for row in range(3):
    print(f"{train_x[row, 0]:.3f} × {train_x[row, 1]:.3f} = {train_y[row, 0]:.3f}")

# %%
# A network is flat pieces and folds
# ----------------------------------
# With two inputs, ``nn.Linear`` computes :math:`w_1 x_1 + w_2 x_2 + b`, which is a
# flat, tilted plane. A product is curved, and feeding one plane into another only makes
# a third. We need something that bends, called an **activation function**. The simplest
# is the **ReLU** (rectified linear unit), which turns negative numbers into zero and
# leaves the rest alone.

print(torch.relu(torch.tensor([-2.0, -1.0, 0.0, 1.0, 2.0])))

# %%
# Apply that to a plane, and you get a sheet with one straight *fold* in it: level on
# one side, where the plane was negative, and a ramp on the other. Each such sheet is a
# **hidden unit**, hidden because it is neither an input nor the answer. A
# **neural network** adds up several, each times a weight of its own, and training moves
# the folds and tilts the ramps.
#
# In PyTorch you write a model as a class that inherits from ``nn.Module``. It needs two
# methods. ``__init__`` makes the parts, called **layers**, and ``forward`` says how an
# input passes through them.


class Network(nn.Module):
    def __init__(self, units=5):
        super().__init__()  # always first: it sets up the module's bookkeeping
        self.hidden = nn.Linear(2, units)
        self.output = nn.Linear(units, 1)

    def forward(self, x):
        planes = self.hidden(x)  # (rows, 2) -> (rows, units)
        folded = torch.relu(planes)  # (rows, units)
        return self.output(folded)  # (rows, units) -> (rows, 1)


def new_network(seed, units=5):
    torch.manual_seed(seed)
    return Network(units)


network = new_network(seed=0)
for name, parameter in network.named_parameters():
    print(f"{name:14} {tuple(parameter.shape)}")

# %%
# Because the layers were assigned to ``self``, the module found their parameters by
# itself. There are {{ sum(parameter.numel() for parameter in network.parameters()) }}:
# two weights and a bias for each of the five units, and five weights and a bias to add
# them up. This layout is called 2-5-1. To use it, write ``network(x)``, and PyTorch
# calls ``forward`` for you.
#
# .. check:: sum(parameter.numel() for parameter in network.parameters()) == 5 * 3 + 6
#
# Two slips are common when you write your own. A layer's first number must equal the
# number of columns that reach it, or you get the error "mat1 and mat2 shapes cannot be
# multiplied", in which ``mat1`` is the data and ``mat2`` is the layer's weights. And a
# module does not look inside a plain Python list, so layers kept in one are never
# trained or saved. Put them in an ``nn.ModuleList``.
#
# Train it
# --------
# The loop is ``train_step`` from :doc:`/lessons/first_steps/validation_loop`, with a
# new optimizer. **Adam** gives each parameter its own step size, judging by that
# parameter's recent gradients. It is less fussy about the learning rate than plain
# gradient descent, and is the usual first choice. We add a trace of **weight decay**, a
# gentle pull of every parameter towards zero.


def train(network, x, y, loss_function=mean_squared_error):
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=1e-5)
    return [train_step(network, optimizer, x, y, loss_function) for _ in range(1000)]


losses = train(network, train_x, train_y)
for epoch in [1, 10, 100, 500, 1000]:
    print(f"epoch {epoch:4}: loss {losses[epoch - 1]:.5f}")

# %%
# The loss has fallen and levelled off, but is {{ losses[-1]:.4f }} good? A loss means
# little until you compare it with a **baseline**, a simple method that any useful model
# should beat. The simplest is to ignore the inputs and always answer the mean. The
# score called **R²** says what fraction of that baseline's squared error a model
# removes.
#
# .. check:: losses[-1] < 0.1 * losses[0] and losses[-1] > 0.9 * losses[-200]

from groundup.metrics import r_squared

# %%
# So 1 is perfect, 0 is no better than the mean, and a model that is worse than the mean
# scores below 0. We score the validation rows, which the network has not seen.

val_prediction = predict(network, val_x)
first_score = r_squared(val_prediction, val_y)
print(f"R² = {first_score:.3f}")

figure, axes = plt.subplots()
axes.plot(val_y, val_prediction, ".", color=BLUE, alpha=0.5)
axes.plot([0, 1], [0, 1], "--", color=INK, linewidth=1)
axes.text(0.9, 0.95, "perfect", color=INK, ha="right")
axes.set(xlabel="true product", ylabel="network's answer")
plt.show()

# %%
# .. description:: The network's answer against the true product for a thousand
#    validation rows. The points form a band along the diagonal of perfect answers. The
#    band is wide for small products, and has a kink near a quarter.
#
# Nobody told the network about multiplication, and it has removed {{ first_score:.0% }}
# of the baseline's squared error. It is a rough likeness all the same, with a kink in
# it that we will come back to.
#
# .. check:: 0.94 < first_score < 0.97
#
# One missing unsqueeze
# ^^^^^^^^^^^^^^^^^^^^^
# We took care to make the targets a column. Here is what happens with flat targets and
# a loss that does not check shapes. A hundred rows are enough to show it.


def unchecked_loss(prediction, target):
    return (prediction - target).square().mean()


muddled = new_network(seed=0)
train(muddled, train_x[:100], train_y[:100, 0], unchecked_loss)  # targets: (100,)
muddled_prediction = predict(muddled, val_x)
print("its first answers:", *[f"{answer:.3f}" for answer in muddled_prediction[:3, 0]])
print(f"the mean target:   {train_y[:100].mean():.3f}")
print(f"R² = {r_squared(muddled_prediction, val_y):.3f}")

# %%
# It trains to the end, and then gives the same answer to everything. Shapes (100, 1)
# and (100,) broadcast to a square, as in :doc:`/lessons/first_steps/tensors`, so each
# prediction was scored against *every* target, and the best that it can do is their
# mean. ``nn.MSELoss`` prints a warning when this happens, and our
# ``mean_squared_error`` refuses. If a model of yours ever answers a constant, print the
# two shapes.
#
# .. check:: (muddled_prediction - train_y[:100].mean()).abs().max() < 0.01 and r_squared(muddled_prediction, val_y) < 0.02
#
# Save it and load it
# -------------------
# All that the network has learned is in its parameters. Its **state dict** is a
# dictionary of them by name, and ``torch.save`` writes that to a file, which by custom
# ends in ``.pt``. The file holds no code. To load it, make a new network of the same
# class, and copy the numbers in with ``load_state_dict``. (We use a temporary folder
# here. For a model that you want to keep, give an ordinary file name.)

restored = Network()
score_before_loading = r_squared(predict(restored, val_x), val_y)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "multiplier.pt"
    torch.save(network.state_dict(), path)
    restored.load_state_dict(torch.load(path, weights_only=True))

identical = torch.equal(predict(restored, val_x), val_prediction)
print(f"before loading: R² = {score_before_loading:.3f}")
print(f"after loading:  R² = {r_squared(predict(restored, val_x), val_y):.3f}")
print("identical predictions:", identical)

# %%
# The new network went from random to an exact twin. ``weights_only=True``, which is the
# default, makes ``torch.load`` accept only tensors and plain data. Leave it on: without
# it, loading a file can run code that is hidden inside.
#
# .. check:: identical and score_before_loading < 0.5
#
# Was that luck?
# --------------
# The network started from random numbers, so another seed gives another network. Would
# it score the same? One run cannot say, so let's try forty seeds.
#
# Calling ``train`` forty times would do, but for a network this small most of the time
# goes on Python and little on arithmetic. It is quicker to stack the networks along a
# new first dimension and let broadcasting run them all together. We add up their
# losses, and since each network affects only its own term, each gets just the gradient
# that it would have had alone. You don't need to follow every line.


def train_together(networks, weight_decay=1e-5):
    alike = zip(*[network.parameters() for network in networks], strict=True)
    stacks = [torch.stack(group).detach().requires_grad_() for group in alike]
    w1, b1, w2, b2 = stacks
    optimizer = torch.optim.Adam(stacks, lr=0.01, weight_decay=weight_decay)
    for _ in range(1000):
        optimizer.zero_grad()
        folded = torch.relu(w1 @ train_x.T + b1.unsqueeze(2))  # (networks, units, rows)
        prediction = w2 @ folded + b2.unsqueeze(2)  # (networks, 1, rows)
        (prediction - train_y.T).square().mean(dim=2).sum().backward()
        optimizer.step()
    for number, network in enumerate(networks):  # hand each its trained numbers
        trained = [stack[number] for stack in stacks]
        network.load_state_dict(dict(zip(network.state_dict(), trained, strict=True)))
    return torch.tensor([r_squared(predict(each, val_x), val_y) for each in networks])


crowd = [new_network(seed) for seed in range(40)]
scores = train_together(crowd)
print(f"seed 0: {scores[0]:.3f} in the crowd, {first_score:.3f} alone\n")
for five in scores.sort().values.split(5):
    print(*[f"{score:.3f}" for score in five])

# %%
# Seed 0 scores as it did alone, which checks the shortcut. Now read the sorted scores.
# They run from {{ scores.min():.3f }} to {{ scores.max():.3f }}, with the same data and
# the same code. Stranger still, they are not spread out. They sit in three groups, with
# wide gaps between. What makes the groups differ?
#
# .. check:: abs(scores[0] - first_score) < 0.003 and scores.min() < 0.87 and scores.max() > 0.99
# .. check:: (((scores > 0.865) & (scores < 0.945)) | ((scores > 0.965) & (scores < 0.985))).sum() <= 2
#
# Look at the folds
# ^^^^^^^^^^^^^^^^^
# Take one network from each group: the worst, our own, and a typical good one. For
# each, we draw contours of its answer over the square of inputs, and on top the folds:
# the lines where a unit's plane crosses zero.

ticks = torch.linspace(0, 1, 61)
square = torch.cartesian_prod(ticks, ticks)  # every pair: (61 * 61, 2)
chosen = [int(scores.argmin()), 0, int((scores - 0.994).abs().argmin())]
panels = [("the true product", square.prod(dim=1), [])]
for seed in chosen:
    planes = predict(crowd[seed].hidden, square).T  # (units, 61 * 61)
    title = f"seed {seed}: R² = {scores[seed]:.3f}"
    panels.append((title, predict(crowd[seed], square), planes))

figure, grid = plt.subplots(2, 2, sharex=True, sharey=True, figsize=(5.6, 5.8))
for axes, (title, heights, planes) in zip(grid.flat, panels, strict=True):
    levels = torch.arange(0.05, 1, 0.1)
    heights = heights.reshape(61, 61).T
    axes.contour(ticks, ticks, heights, levels, colors=GREY, linewidths=0.8)
    for plane in planes:
        if plane.min() < -0.01 and plane.max() > 0.01:  # the fold is in the square
            plane = plane.reshape(61, 61).T
            axes.contour(ticks, ticks, plane, [0], colors=BLUE, linewidths=2.5)
    axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
    axes.set(xticks=[0, 1], yticks=[0, 1])
    axes.label_outer()
plt.show()

# %%
# .. description:: Four contour maps of the unit square. The true product has smoothly
#    curved contours. The worst network has straight, parallel contours and no fold.
#    Seed 0 has one fold along a diagonal. The good one has a fold along each diagonal,
#    and contours that bend like the true ones.
#
# The worst network has five units and not one fold (thick lines) inside the square. It
# is a plane. Ours has folded along one diagonal, which is the kink that we saw, and the
# good one along both. Why the diagonals? Because of an identity that was once used to
# multiply with a table of squares:
#
# .. math:: x_1 x_2 = \tfrac14 (x_1 + x_2)^2 - \tfrac14 (x_1 - x_2)^2.
#
# A product is two parabolas: one curves up along one diagonal, and the other curves
# down along the other. A fold turns a straight line into a V, which is a rough
# parabola. So there are two jobs to do, and a network can do none, one or both.
#
# .. check:: torch.allclose((train_x.sum(dim=1) ** 2 - train_x.diff(dim=1)[:, 0] ** 2) / 4, train_y[:, 0], atol=1e-6)
#
# Test the explanation
# ^^^^^^^^^^^^^^^^^^^^
# If that is right, we can predict the three scores with no network at all. Take the
# best plane; then allow it one V, across the middle of the square; then a V in each
# direction. ``torch.linalg.lstsq`` finds the best weights for a set of columns
# directly, with no training.


def by_hand(x, folds):
    x1, x2 = x.T
    columns = [torch.ones(len(x)), x1, x2, (x1 + x2 - 1).abs(), (x1 - x2).abs()]
    return torch.stack(columns[: 3 + folds], dim=1)  # (rows, 3 + folds)


predicted = torch.empty(3)
for folds in range(3):
    best = torch.linalg.lstsq(by_hand(train_x, folds), train_y, driver="gels").solution
    predicted[folds] = r_squared(by_hand(val_x, folds) @ best, val_y)
    print(f"folds: {folds}, R² = {predicted[folds]:.3f}")

# %%
# Those are the three groups. (With unlimited rows, calculus gives exactly :math:`6/7`,
# :math:`24/25` and :math:`174/175`.) It remains to check that each network is in the
# group that its folds say. A unit is *on* for a row if its plane is positive there. We
# count its fold if that leaves at least a tenth of the rows on each side, and tell the
# two diagonals apart by whether the unit's two weights have the same sign.
#
# .. check:: (predicted - torch.tensor([6 / 7, 24 / 25, 174 / 175])).abs().max() < 0.02


def share_on(network):
    return (predict(network.hidden, train_x) > 0).float().mean(dim=0)  # (units,)


def directions(network):
    folded = (share_on(network) > 0.1) & (share_on(network) < 0.9)
    same_sign = network.hidden.weight.prod(dim=1) > 0  # (units,)
    return len(same_sign[folded].unique())


counts = torch.tensor([directions(each) for each in crowd])
nearest = (scores.unsqueeze(1) - predicted).abs().argmin(dim=1)
print(f"{(counts == nearest).sum()} of 40 are in the predicted group")

# %%
# Here is every network, marked by its folds, on top of the three predictions.

names = ["no fold", "folds along\none diagonal", "folds along\nboth"]
figure, axes = plt.subplots()
for count, colour in enumerate([ORANGE, BLUE, GREEN]):
    seeds = (counts == count).nonzero()[:, 0]
    axes.hlines(predicted[count], -1, 40, color=INK, linestyle="--", linewidth=0.8)
    axes.plot(seeds, scores[seeds], "so^"[count], color=colour, markersize=6)
    axes.text(41, predicted[count], names[count], color=colour, va="center")
axes.set(xlabel="seed", xlim=(-1, 52), xticks=range(0, 41, 10))
axes.set(ylabel="R² on validation rows", ylim=(0.83, 1.01))
axes.set_title("Forty networks, and three predictions (dashed)")
plt.show()

# %%
# .. description:: R² for forty seeds, lying along three dashed lines.
#    {{ (counts == 0).sum() }} networks with no fold score about {{ predicted[0]:.2f }},
#    {{ (counts == 1).sum() }} with folds along one diagonal score about
#    {{ predicted[1]:.2f }}, and {{ (counts == 2).sum() }} with folds along both score
#    about {{ predicted[2]:.2f }}.
#
# The score counts the directions in which the network has managed to fold. A second
# fold in the same direction only smooths a V that is already there, and adds little.
# (With other seeds, you may catch the odd network on its way from one group to the
# next.)
#
# .. check:: (counts == nearest).sum() >= 38 and ((scores - predicted[nearest]).abs() < 0.006).sum() >= 37
# .. check:: [directions(crowd[seed]) for seed in chosen] == [0, 1, 2] and counts.bincount()[1:].min() >= 10
#
# Where did the other units go?
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# Every network has five units, which is enough for both folds. Why don't they all find
# them? A unit has a fold in the square only if it is on for some rows and off for
# others. Let's sort all 200 units by that, before and after training. We also train the
# same forty again without weight decay, for a reason that will appear.

undecayed = [new_network(seed) for seed in range(40)]
at_start = torch.cat([share_on(each) for each in undecayed])  # (200,)
undecayed_scores = train_together(undecayed, weight_decay=0)
at_end = torch.cat([share_on(each) for each in crowd])
at_end_undecayed = torch.cat([share_on(each) for each in undecayed])
pushed_out = (at_start > 0) & (at_start < 1) & ((at_end == 0) | (at_end == 1))

print("            never on  always on  folded")
for name, shares in [
    ("untrained", at_start),
    ("with decay", at_end),
    ("without", at_end_undecayed),
]:
    never, always = (shares == 0).sum(), (shares == 1).sum()
    print(f"{name:11} {never:8} {always:10} {200 - never - always:7}")

# %%
# The random start puts {{ ((at_start == 0) | (at_start == 1)).float().mean():.0% }} of
# the folds outside the square, and training does not gather them in. A unit that is
# always on is just a plane. It helps with the overall tilt, but a fold where there are
# no rows has no effect on the loss. Nor is a good start safe, since fitting the tilt
# can push a fold out: that happens to {{ pushed_out.sum() }} of those that began
# inside.
#
# .. check:: 0.4 < ((at_start == 0) | (at_start == 1)).float().mean() < 0.7 and ((at_end == 0) | (at_end == 1)).float().mean() > 0.4
# .. check:: pushed_out.sum() > 20
#
# A unit that is never on is a **dead unit**. Its output is zero whichever way you nudge
# its weights, so the loss gives it no gradient. Without weight decay, every one of the
# {{ (at_start == 0).sum() }} that start dead stays dead, and others join them. With it,
# some still die, but {{ (at_end[at_start == 0] > 0).sum() }} of those that start dead
# come back to life: the decay shrinks their weights until the plane pokes above zero
# somewhere. That second chance puts
# {{ (scores > 0.975).sum() }} networks in the top group, against
# {{ (undecayed_scores > 0.975).sum() }} without.
#
# .. check:: (at_end_undecayed[at_start == 0] == 0).all() and (at_end_undecayed == 0).sum() > (at_start == 0).sum()
# .. check:: (at_end[at_start == 0] > 0).float().mean() > 0.5 and (scores > 0.975).sum() > (undecayed_scores > 0.975).sum() + 3
#
# So a loss that has levelled off does not prove that you have the best network.
# Gradient descent feels only small changes. It stops at a **local minimum**, where none
# of them helps, and crawls on a plateau, where they hardly do, even if something much
# better lies a few folds away.
#
# The fix: spare units
# ^^^^^^^^^^^^^^^^^^^^
# Each unit has some chance of making a useful fold, so use more units. With twenty,
# it is rare for either direction to be missed.

wide_crowd = [new_network(seed, units=20) for seed in range(10)]
wide_scores = train_together(wide_crowd)
for five in wide_scores.split(5):
    print(*[f"{score:.3f}" for score in five])

winner = wide_crowd[wide_scores.argmax()]  # chosen on the validation rows
test_score = r_squared(predict(winner, test_x), test_y)
print(f"the best, on the test rows: R² = {test_score:.4f}")

# %%
# The groups are gone. All ten fold both ways, and the worst of them, at
# {{ wide_scores.min():.3f }}, is a match for the best of the forty. This is one reason
# why networks are usually made larger than the job strictly needs. Having chosen one,
# we scored the test rows, once, and that is the number to report.
#
# .. check:: all(directions(each) == 2 for each in wide_crowd) and wide_scores.min() > scores.max() - 0.002 and test_score > 0.998
# .. check:: len(torch.cat([train_x, val_x, test_x]).unique(dim=0)) == 3000 and test_score == r_squared(predict(winner, test_x), test_y)
#
# So, what is five times five?
# ----------------------------
# With a test score like that, you might say that the network has learned to multiply.

questions = torch.tensor([[0.5, 0.5], [0.9, 0.3], [2.0, 2.0], [5.0, 5.0]])
small_answers, wide_answers = predict(network, questions), predict(winner, questions)

print("              true   5 units   20 units")
for x1, x2, small, wide in torch.cat([questions, small_answers, wide_answers], dim=1):
    print(f"{x1:.1f} × {x2:.1f}   {x1 * x2:6.2f}   {small:7.2f}   {wide:8.2f}")

# %%
# It has not. It has folded a sheet to fit one square. Beyond the last fold the sheet
# runs straight on, while the product curves away, so even the better network makes five
# fives {{ wide_answers[3, 0]:.1f }}. The test rows could not warn us, since they come
# from the same square. :doc:`/lessons/pendulum/pendulum_period` looks at this problem
# closely, with a swinging pendulum.
#
# .. check:: 4.5 < small_answers[3] < 7.5 and wide_answers[3] < 12 and (wide_answers[:2, 0] - questions[:2].prod(dim=1)).abs().max() < 0.02
#
# The loop, one last time
# -----------------------
# Making an Adam optimizer and calling ``train_step`` over and over is so common that
# later lessons do it with one function, ``fit``. It is our ``train`` without the weight
# decay, and the exercises use it.

from groundup.training import fit

# %%
# What to remember
# ----------------
# - A network is an ``nn.Module``, with its layers in ``__init__`` and its calculation
#   in ``forward``. The activation function is what lets it bend.
# - Give prediction and target the same shape, and compare the score with a baseline, as
#   R² does.
# - Save the ``state_dict``, and load it into a new model of the same class.
# - One run is one draw. Try several seeds before you believe a result, and if they
#   disagree, try a wider network.
# - Choose on validation rows and score the test rows once. Neither says anything about
#   inputs unlike the ones you had.
#
# Exercises
# ---------
# .. exercise:: Another equation
#
# Teach a network the length of a right triangle's long side,
# :math:`\sqrt{x_1^2 + x_2^2}`, or any other equation. Write a function that takes
# ``equation``, a function of two flat tensors, makes training rows in the unit square,
# and returns a trained network. The checker wants an R² above 0.98 on rows of its own.
#
# .. hint:: ``equation(x[:, 0], x[:, 1])`` is flat. Give the network 30 units or so,
#    and call ``fit`` for about 500 steps.


def learn(equation):
    # <solution>
    x = torch.rand(500, 2)
    y = equation(x[:, 0], x[:, 1]).unsqueeze(1)
    learner = Network(units=32)
    fit(learner, x, y, steps=500)
    return learner
    # <wrong>
    # x = torch.rand(500, 2)
    # y = equation(x[:, 0], x[:, 1])
    # learner = Network(units=32)
    # fit(learner, x, y, steps=500)
    # return learner
    # </solution>


# %%
def check_learn():
    for name, equation in [
        ("the long side", lambda x1, x2: (x1**2 + x2**2).sqrt()),
        ("(x1 - x2)²", lambda x1, x2: (x1 - x2) ** 2),
    ]:
        learner = learn(equation)
        assert isinstance(learner, nn.Module), "return the trained network"
        assert list(learner.parameters()), "your network has no parameters to train"
        x = torch.rand(500, 2)
        score = r_squared(predict(learner, x), equation(*x.T).unsqueeze(1))
        assert score > 0.98, f"for {name}, R² is {score:.3f}: try more units or steps"


grade(check_learn)

# %%
# .. solution::
#
# Only the line that makes the targets knows the equation. Everything else is the same
# for any smooth function of two inputs, which is the appeal of a network: you need
# examples, and no formula.

# %%
# .. exercise:: Do the forward pass yourself
#
# A saved network is only numbers. Given a ``Network``'s state dict and some rows ``x``,
# compute its answers with ``@``, ``+`` and ``torch.relu``, without making a network.
# The keys are the four names that we printed after defining the class.
#
# .. hint:: A layer's weight has shape (outputs, inputs), so it needs a transpose:
#    ``x @ weight.T + bias``.


def forward_by_hand(state, x):
    # <solution>
    folded = torch.relu(x @ state["hidden.weight"].T + state["hidden.bias"])
    return folded @ state["output.weight"].T + state["output.bias"]
    # <wrong>
    # planes = x @ state["hidden.weight"].T + state["hidden.bias"]
    # return planes @ state["output.weight"].T + state["output.bias"]
    # </solution>


# %%
def check_forward_by_hand():
    for model, rows in [(network, 4), (winner, 7)]:
        result = forward_by_hand(model.state_dict(), val_x[:rows])
        case = f"for {model.hidden.out_features} units and {rows} rows"
        expect(result, predict(model, val_x[:rows]), case)


grade(check_forward_by_hand)

# %%
# .. solution::
#
# That is the whole network: two matrix products with a bend between them. With the
# state of ``winner``, its answer to 0.5 × 0.5 is
# {{ forward_by_hand(winner.state_dict(), questions)[0, 0]:.2f }}, just as before.
#
# .. check:: torch.allclose(forward_by_hand(winner.state_dict(), questions), wide_answers, atol=1e-4)

# %%
# .. exercise:: No ReLU
#
# This network has a hundred hidden units and no activation function. Predict its R²,
# then run the cell.
#
# .. hint:: What shape can it make? You have seen that shape's score.

torch.manual_seed(0)
unbent = nn.Sequential(nn.Linear(2, 100), nn.Linear(100, 1))
fit(unbent, train_x, train_y, steps=300)
unbent_score = r_squared(predict(unbent, val_x), val_y)
print(f"R² = {unbent_score:.3f}")

# %%
# .. solution::
#
# It scores {{ unbent_score:.3f }}, the same as the group with no fold. A sum of planes
# is a plane, however many there are. Notice how respectable the score sounds for a
# model that has missed the curve entirely. A straight fit is often a more telling
# baseline than the mean.
#
# .. check:: abs(unbent_score - predicted[0]) < 0.002
