"""
Turning noise into data
=======================

How can a network make *new* data, as varied as the examples that it saw? Squeezing the
examples into a short code and decoding random codes works poorly. Learning a flow that
carries random noise to the data works well, and it is ordinary regression.

.. cover::

A model that makes new rows like its training rows is a **generative model**, and the
rows that it makes are called samples. The one in
:doc:`/lessons/architectures/transformer` picked words from a list, but pictures and
measurements come from no list. We will make points in a plane, from a distribution
whose formula we know, so that every flaw can be counted. The method is the same for a
million pixels.

:You will learn to: compress data with an autoencoder, train a flow-matching model and
   sample from it, and test whether samples are any good
:Read first: :doc:`/lessons/first_steps/hello_world` and
   :doc:`/lessons/training/optimizers`
:Reading time: 35 minutes
"""

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, rms_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, use_style
from groundup.training import fit, predict

# sphinx_gallery_thumbnail_number = 5
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A distribution that we know
# ---------------------------
# Our data lie in five clusters along an arch. To draw a row, choose a cluster, each
# with its own probability, and add normal noise to its centre. There are no targets in
# this lesson: the rows are all there is. Both columns already vary by about 1 around
# zero; with your own data, standardize first.

angles = torch.linspace(-20, 200, 5).deg2rad()
centres = 1.5 * torch.stack([angles.cos(), angles.sin() - 0.25], dim=1)  # (5, 2)
shares = torch.tensor([0.10, 0.15, 0.20, 0.25, 0.30])
width = 0.18  # each cluster's standard deviation, in both directions


def draw_rows(rows):
    cluster = torch.multinomial(shares, rows, replacement=True)
    return centres[cluster] + width * torch.randn(rows, 2)


train_x, val_x = draw_rows(2000), draw_rows(2000)

# %%
# Our pictures show the first 500 points of a set. A dashed circle will mark three
# standard deviations around each centre.


def draw_points(axes, points, colour, title=""):
    axes.plot(*points[:500].T, ".", color=colour, markersize=3, alpha=0.6)
    for centre in centres.tolist():
        axes.add_patch(
            plt.Circle(centre, 3 * width, fill=False, ec=INK, ls="--", lw=0.7)
        )
    axes.set(xlim=(-2.5, 2.5), ylim=(-2, 2), aspect="equal", title=title)
    axes.set(xticks=[-2, 0, 2], yticks=[-2, 0, 2])


figure, axes = plt.subplots()
draw_points(axes, train_x, GREY)
for (x, y), share in zip(centres.tolist(), shares, strict=True):
    axes.text(x, y - 0.85 if y < 0 else y + 0.62, f"{share:.0%}", ha="center")
axes.set(xlabel="first column", ylabel="second column")
plt.show()

# %%
# .. description:: Training rows in five round clusters along an arch, each inside a
#    dashed circle. From the lower right over the top to the lower left, they hold 10,
#    15, 20, 25 and 30% of the rows.
#
# Knowing the truth, we can put three questions to any set of samples. How many are
# *strays*, outside all the circles? How wide are the clusters, going by each point's
# distance from the nearest centre? And does each get its share? We report the largest
# error in a share. ``torch.cdist`` gives the distance from every point to every centre.


def judge(points):
    distance, nearest = torch.cdist(points, centres).min(dim=1)
    strays = (distance > 3 * width).float().mean()
    spread = (distance.square().mean() / 2).sqrt()  # in each of the two directions
    share_error = (nearest.bincount(minlength=5) / len(points) - shares).abs().max()
    return {"strays": strays, "width": spread, "share error": share_error}


def report(marks):
    print("                               share")
    print("               strays  width   error")
    for name, mark in marks.items():
        strays, spread, share_error = mark.values()
        print(f"{name:13} {strays:7.1%} {spread:6.2f} {share_error:7.1%}")


real = judge(val_x)
report({"real rows": real})

# %%
# These are the scores of a perfect model. They are not zero: a normal distribution in
# two dimensions puts :math:`e^{-9/2} \approx 1.1\,\%` of its rows outside the circle,
# and a sample of 2,000 never has exactly the right shares.
#
# .. check:: abs(real["strays"] - 0.0111) < 0.008 and abs(real["width"] - width) < 0.01 and real["share error"] < 0.035
#
# An autoencoder finds the arch
# -----------------------------
# The rows have two columns, but they lie near a curve, so one number should nearly
# describe each: how far along the arch it is. An **autoencoder** finds such a number by
# itself. Its **encoder** squeezes a row into a shorter **code**, and its **decoder**
# tries to rebuild the row from the code. We train them together, with the input as the
# target.
#
# Begin with two linear layers, because then the best result is known. The rebuilt rows
# must lie on a straight line, and the line closest to the data is the one that
# **principal component analysis** (PCA) finds: it runs through the mean, in the
# direction of greatest variance. Linear algebra gives that direction without any
# training, and you can take the recipe on trust. ``cov`` makes a table of how the
# columns vary together, and ``eigh`` finds its *eigenvectors*: directions, listed from
# the least variance to the most.

straight = nn.Sequential(nn.Linear(2, 1), nn.Linear(1, 2))  # encoder, decoder
fit(straight, train_x, train_x, steps=400, learning_rate=0.05)

mean = train_x.mean(dim=0)
direction = torch.linalg.eigh(train_x.T.cov()).eigenvectors[:, -1:]  # (2, 1)
by_pca = mean + (val_x - mean) @ direction @ direction.T  # (2000, 2)
pca_error = rms_error(by_pca, val_x)
straight_error = rms_error(predict(straight, val_x), val_x)

print(f"PCA:                rms error {pca_error:.3f}")
print(f"linear autoencoder: rms error {straight_error:.3f}")

# %%
# Gradient descent has rediscovered PCA. Now let both halves bend. For smooth curves we
# use ``nn.SiLU``, a ReLU with no sharp corner, as in
# :doc:`/lessons/evaluation/your_own_data`.
#
# .. check:: rms_error(predict(straight, val_x), by_pca) < 0.01


def new_network(inputs, outputs, hidden, depth=2):
    layers = [nn.Linear(inputs, hidden), nn.SiLU()]
    for _ in range(depth - 1):
        layers += [nn.Linear(hidden, hidden), nn.SiLU()]
    return nn.Sequential(*layers, nn.Linear(hidden, outputs))


encoder, decoder = new_network(2, 1, hidden=32), new_network(1, 2, hidden=32)
autoencoder = nn.Sequential(encoder, decoder)  # (rows, 2) -> (rows, 1) -> (rows, 2)
fit(autoencoder, train_x, train_x, steps=400)
curved_error = rms_error(predict(autoencoder, val_x), val_x)
print(f"curved autoencoder: rms error {curved_error:.3f}")

# %%
# To see what it has learned, decode a range of codes.

codes = predict(encoder, train_x)  # (2000, 1)
sweep = torch.linspace(codes.min(), codes.max(), 100).unsqueeze(1)
line = mean + torch.tensor([[-2.4], [2.4]]) * direction.T

figure, axes = plt.subplots()
draw_points(axes, val_x, GREY)
axes.plot(*predict(decoder, sweep).T, color=BLUE)
axes.plot(*line.T, "-.", color=ORANGE)
axes.text(0.7, 1.4, "autoencoder", color=BLUE)
axes.text(0, -0.15, "PCA", color=ORANGE, ha="center")
axes.set(xlabel="first column", ylabel="second column")
plt.show()

# %%
# .. description:: The five clusters with two lines over them. PCA's straight line cuts
#    across the arch. The autoencoder's curve passes through every cluster in turn.
#
# From one number it rebuilds a row with an rms error of {{ curved_error:.2f }}, against
# PCA's {{ pca_error:.2f }}. What it loses is the scatter across the curve. That makes
# autoencoders useful for compressing data, for removing noise, and for spotting odd
# rows, which they rebuild badly.
#
# .. check:: curved_error < 0.35 * pca_error and 0.5 * width < curved_error < width
#
# But it makes poor samples
# ^^^^^^^^^^^^^^^^^^^^^^^^^
# The decoder turns any number into a point. So why not invent codes, with the same mean
# and standard deviation as the real ones, and decode those?

invented = codes.mean() + codes.std() * torch.randn(2000, 1)
decoded = predict(decoder, invented)
from_codes = judge(decoded)
report({"real rows": real, "decoded codes": from_codes})

# %%
# Of these samples, {{ from_codes["strays"]:.0%}} are strays. The decoder can only make
# points on its curve, so the clusters are drawn out into a thread that runs through the
# gaps and out at both ends. The loss asked only that real rows be rebuilt. It never
# said which codes are likely, or what the others should mean.
#
# .. check:: from_codes["strays"] > 0.15
#
# Here is a more direct idea: give a network noise as its input, and rows of data as its
# targets.

direct = new_network(2, 2, hidden=32)
fit(direct, torch.randn(2000, 2), train_x, steps=100)
guesses = predict(direct, torch.randn(2000, 2))
print("mean of the data:   ", mean.numpy().round(2))
print("mean of the samples:", guesses.mean(dim=0).numpy().round(2))
print("their standard deviation:", guesses.std(dim=0).numpy().round(2))

# %%
# That is worse. The samples huddle around the mean of the data, in the empty middle of
# the arch. The noise says nothing about which row is the target, and when the answer is
# uncertain, the squared error is least for the *average* of the possibilities. The
# average of many good answers need not be a good answer. Keep that in mind, because the
# method that works puts it to use.
#
# .. check:: (guesses.mean(dim=0) - mean).abs().max() < 0.1 and guesses.std(dim=0).max() < 0.25
#
# Learn a flow
# ------------
# Rather than jump from noise to data, go there gradually. Pair a noise point :math:`z`
# with a training row :math:`x`, at random, and let it travel there in a straight line
# as a time :math:`t` runs from 0 to 1:
#
# .. math:: p = z + t\,(x - z), \qquad \text{velocity} = x - z.
#
# Now train a network to predict the velocity from the position :math:`p` and the time
# alone. This is **flow matching**.


class Velocity(nn.Module):
    def __init__(self):
        super().__init__()
        self.network = new_network(3, 2, hidden=64, depth=3)

    def forward(self, position, t):  # (rows, 2) and (rows, 1) -> (rows, 2)
        scaled_t = 4 * t - 2  # about the size of the other inputs
        return self.network(torch.cat([position, scaled_t], dim=1))


def flow_loss(velocity, x):
    noise, t = torch.randn_like(x), torch.rand(len(x), 1)  # a time for each row
    position = noise + t * (x - noise)
    return mean_squared_error(velocity(position, t), x - noise)


# %%
# Many different journeys pass through the same position at the same time, so the
# network cannot know which one it is on, and it learns their average velocity. This
# time the average is what we want. If every traveller at a spot moves with the average
# velocity there, the same net number cross any line as before. So the crowd as a whole
# changes shape exactly as it did: from noise into the data.
#
# The training loop is the usual one, with new noise, times and pairings at every step.


def train_flow(x, steps=2000):
    velocity = Velocity().train()
    optimizer = torch.optim.Adam(velocity.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        flow_loss(velocity, x[torch.randint(len(x), (256,))]).backward()
        optimizer.step()
        schedule.step()
    return velocity.eval()


flow = train_flow(train_x)

# %%
# Has it finished learning? The loss won't go to zero, because of all that averaging.
# For our clusters the exact average velocity has a formula, so we can find the noise
# floor. You need not follow the formula: it works out how likely each cluster is to be
# the destination, and blends the velocities towards each.


def exact_velocity(position, t):
    t = t.unsqueeze(2)  # (rows, 1, 1)
    variance = (1 - t) ** 2 + (t * width) ** 2  # of each cluster at time t
    away = position.unsqueeze(1) - t * centres  # (rows, 5, 2)
    logits = shares.log() - (away.square() / (2 * variance)).sum(dim=2)  # (rows, 5)
    towards = centres + (t * width**2 - (1 - t)) / variance * away  # (rows, 5, 2)
    return (logits.softmax(dim=1).unsqueeze(2) * towards).sum(dim=1)


val_losses = {}
for name, field in [
    ("untrained", Velocity()),
    ("trained", flow),
    ("exact", exact_velocity),
]:
    torch.manual_seed(1)  # the same noise and times for all three
    with torch.no_grad():
        val_losses[name] = flow_loss(field, val_x.repeat(10, 1))
    print(f"validation loss, {name + ':':10} {val_losses[name]:.3f}")

# %%
# A loss that stalls at {{ val_losses["trained"]:.1f }} looks like failure, but it is
# within {{ val_losses["trained"] / val_losses["exact"] - 1:.1%}} of the best possible.
# With real data you won't know the floor, so judge such a model by its samples.
#
# .. check:: 1 < val_losses["trained"] / val_losses["exact"] < 1.02 and val_losses["untrained"] > 1.4 * val_losses["exact"]
#
# Follow the flow
# ---------------
# To make a sample, start from fresh noise and go where the velocity points. We cut the
# time into short intervals. In each of them, a point travels by its velocity times the
# interval's length. That is **Euler's method**. We will call each such advance a *move*,
# to keep it apart from a step of training. Written above a function with an ``@``,
# ``torch.no_grad()`` covers its whole body.


@torch.no_grad()
def follow(velocity, noise, moves=50):
    path = [noise]
    for move in range(moves):
        t = torch.full((len(noise), 1), move / moves)
        path.append(path[-1] + velocity(path[-1], t) / moves)
    return torch.stack(path)  # (moves + 1, rows, 2)


noise = torch.randn(2000, 2)
path = follow(flow, noise)
samples = path[-1]

# %%
# Here is the crowd part of the way along, with the tracks that a few of its members
# have left.


def look_at(t):
    move = round(t * 50)
    report({f"at time {t:.1f}": judge(path[move])})
    _, axes = plt.subplots(figsize=(5.6, 4.2))
    draw_points(axes, path[move], BLUE)
    axes.plot(path[: move + 1, :20, 0], path[: move + 1, :20, 1], color=ORANGE, lw=1)
    axes.plot(*path[move, :20].T, "o", color=ORANGE)
    axes.set(xlabel="first column", ylabel="second column")
    plt.show()


look_at(0.8)

# %%
# .. description:: Points on their way from noise to data, twenty of them with curved
#    tracks behind them. At time 0 they form one round cloud. It first shrinks, then
#    opens into an arch, and near time 1 gathers into the five circles.
# .. slider:: look_at
#    :over: [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
#    :label: Time along the flow
#
# The tracks bend, although every journey in training was straight. At first a point
# could be bound for any cluster, so it heads for the mean. As it goes, its position
# makes one cluster more and more likely, and it turns that way. Chance enters only
# once, in the starting noise.
#
# .. check:: rms_error(flow(noise, torch.zeros(2000, 1)), mean - noise) < 0.2 and path[20].std() < 0.85
#
# Now score the samples. We can also send the same noise along the exact velocity, and
# see whether each point ends up where it should.

exact_samples = follow(exact_velocity, noise)[-1]
from_flow, from_exact = judge(samples), judge(exact_samples)
report({"real rows": real, "learned flow": from_flow, "exact flow": from_exact})
miss = (samples - exact_samples).norm(dim=1).median()
print(f"median gap between the ends: {miss:.3f}")

# %%
# The widths and shares are close to the truth, and a typical sample lands
# {{ miss:.2f }} from where the exact flow would put it. The strays, at
# {{ from_flow["strays"]:.1%}}, are still more than they should be. At the border
# between two destinations the true velocity turns sharply. The network rounds that
# corner, and points that start near it are left between clusters.
#
# .. check:: abs(from_flow["width"] - width) < 0.025 and from_flow["share error"] < 0.045 and miss < 0.5 * width
# .. check:: from_exact["strays"] < from_flow["strays"] < 0.05 and from_exact["strays"] < 0.02
#
# Don't hurry
# ^^^^^^^^^^^
# Each move costs one pass through the network, so can we get by with fewer?

hurried = {moves: follow(flow, noise, moves)[-1] for moves in [1, 2, 4, 10, 50, 200]}
marks = {moves: judge(points) for moves, points in hurried.items()}
report({f"moves: {moves}": mark for moves, mark in marks.items()})

figure, grid = plt.subplots(2, 2, sharex=True, sharey=True, figsize=(5.6, 4.9))
for axes, moves in zip(grid.flat, [1, 2, 4, 10], strict=True):
    draw_points(axes, hurried[moves], ORANGE, f"moves: {moves}")
plt.show()

# %%
# .. description:: Samples after one, two, four and ten moves. One move puts them all in
#    a small patch inside the arch. Two spread them over its inside, and four along the
#    arch, with the gaps between clusters still filled. Ten make five clusters.
#
# A single move uses only the velocity at time 0, which points at the mean: it is our
# direct network again. More moves let a point turn on the way. Beyond about 50 they buy
# little, because most of the error that remains is the network's.
#
# .. check:: marks[1]["strays"] > 0.95 and (hurried[1].mean(dim=0) - mean).norm() < 0.2
# .. check:: marks[2]["strays"] > marks[4]["strays"] > 2 * marks[50]["strays"] and abs(marks[200]["strays"] - marks[50]["strays"]) < 0.012
#
# Side by side
# ------------
# Here are real rows beside our three attempts to imitate them.

figure, grid = plt.subplots(2, 2, sharex=True, sharey=True, figsize=(5.6, 4.9))
draw_points(grid[0, 0], val_x, GREY, "real rows")
draw_points(grid[0, 1], decoded, ORANGE, "autoencoder, random codes")
draw_points(grid[1, 0], guesses, ORANGE, "noise to data in one jump")
draw_points(grid[1, 1], samples, GREEN, "flow matching")
plt.show()

# %%
# .. description:: Four sets of points. Real rows fill five circles. The autoencoder's
#    samples lie on a thin curve through and between the circles. The direct network's
#    lie in one patch in the middle. The flow's samples fill the five circles much as
#    the real rows do.
#
# The flow used the same kind of layers, loss and optimizer as the two failures. What
# changed is the question that we put to the network.
#
# **Diffusion models** are close relatives. They too learn from rows mixed with a random
# amount of noise, and sample in many small moves; they differ in the recipe for the
# mixture, and usually predict the noise and not the velocity. For pictures, the network
# might be convolutional, and take a caption as a further input. Large systems often use
# both halves of this lesson: an autoencoder shrinks the picture to a code, and a flow
# makes new codes.
#
# What to remember
# ----------------
# - An autoencoder rebuilds its input through a short code. With linear layers it does
#   what PCA does. Good rebuilding does not make random codes into good samples.
# - The squared error learns the average of the possible answers.
# - Flow matching learns the average velocity from noise to data. Sampling follows that
#   velocity in many small moves.
# - Its loss has a high floor. Test the samples: are they plausible, are they as varied
#   as the data, and are they new? The last exercise asks that third question.
#
# Exercises
# ---------
# .. exercise:: Run the flow backwards
#
# A flow can be an encoder too. Write a function that takes rows of data at time 1, and
# returns the noise at time 0 from which the flow would make them.
#
# .. hint:: Start from ``follow``. Two things must be reversed.


@torch.no_grad()
def to_noise(velocity, x, moves):
    # <solution>
    for move in range(moves):
        t = torch.full((len(x), 1), 1 - move / moves)
        x = x - velocity(x, t) / moves
    return x
    # <wrong>
    # for move in range(moves):
    #     t = torch.full((len(x), 1), move / moves)
    #     x = x - velocity(x, t) / moves
    # return x
    # </solution>


# %%
def check_to_noise():
    fields = {"learned": flow, "checker's own": lambda position, t: t * position}
    for name, field in fields.items():
        start = torch.randn(100, 2)
        back = to_noise(field, follow(field, start, 200)[-1], 200)
        assert torch.is_tensor(back) and back.shape == start.shape, (
            "return the end of the path alone, a tensor of shape (rows, 2)"
        )
        miss = (back - start).norm(dim=1).median()
        assert miss < 0.1, (
            f"there and back along the {name} flow misses the start by {miss:.2f}. "
            "Do you follow the velocity given, with time and direction both reversed?"
        )


grade(check_to_noise)

# %%
# .. solution::
#
# The validation rows come back as noise with a standard deviation of
# {{ to_noise(flow, val_x, 200).std():.2f }}, close to the 1 of ``torch.randn``. Unlike
# the autoencoder's, these codes have a distribution that we know, which is why we can
# invent new ones.
#
# .. check:: abs(to_noise(flow, val_x, 200).std() - 1) < 0.08

# %%
# .. exercise:: Spot the odd row
#
# Return, for each row, the distance between it and its rebuilt version: a tensor of
# shape (rows,). Rows unlike the training data should get large distances.
#
# .. hint:: Use ``predict``, and take a ``norm`` along one dimension only.


def oddness(autoencoder, x):
    # <solution>
    return (predict(autoencoder, x) - x).norm(dim=1)
    # <wrong>
    # return (predict(autoencoder, x) - x).abs().mean(dim=1)
    # </solution>


# %%
def check_oddness():
    for model, x in [(autoencoder, val_x[:7]), (straight, torch.randn(3, 2))]:
        distances = torch.cdist(predict(model, x), x).diagonal()
        expect(oddness(model, x), distances, f"for {len(x)} rows")


grade(check_oddness)

# %%
# .. solution::
#
# A typical validation row scores {{ oddness(autoencoder, val_x).median():.2f }}, and
# the empty middle of the arch, at (0, 0), scores
# {{ oddness(autoencoder, torch.zeros(1, 2)).item():.2f }}. The alarm has a blind spot:
# a point on the curve but between two clusters is rebuilt well, though no real row is
# like it.
#
# .. check:: oddness(autoencoder, torch.zeros(1, 2)) > 5 * oddness(autoencoder, val_x).median()
# .. check:: oddness(autoencoder, decoded[torch.cdist(decoded, centres).amin(dim=1) > 3 * width]).median() < width

# %%
# .. exercise:: Only eight rows
#
# Train the same flow on eight rows. Predict where its samples will land: all over the
# five clusters, or somewhere else? The cell measures how far samples and real rows lie
# from the nearest of the eight.
#
# .. hint:: What is the distribution that this flow is asked to reach?

eight = train_x[:8]
copies = follow(train_flow(eight), noise)[-1]
copy_distance = torch.cdist(copies, eight).amin(dim=1).median()
real_distance = torch.cdist(val_x, eight).amin(dim=1).median()
from_eight = judge(copies)
print(f"samples:   median distance {copy_distance:.3f}")
print(f"real rows: median distance {real_distance:.3f}")
print(f"strays among the samples: {from_eight['strays']:.1%}")

# %%
# .. solution::
#
# The samples are near-copies of the eight rows, {{ real_distance / copy_distance:.0f }}
# times closer to them than real rows are. That is overfitting, for a generative model.
# Only {{ from_eight["strays"]:.1%}} are strays, because copies of real rows look real.
# So compare samples with the training rows before you call them new, above all if those
# rows are private.
#
# .. check:: copy_distance < 0.3 * real_distance and from_eight["strays"] < 0.06
