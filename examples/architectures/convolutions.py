"""
Reading a digit wherever it is
==============================

A linear model reads handwritten digits well, until you move them by one pixel. What
does it take to recognize a shape wherever it turns up? A small filter that slides over
the image gets most of the way, and moving the training images does the rest.

.. cover::

We will write that sliding filter with two loops, check it against PyTorch's, and build
a network from it. On real handwriting it reads {{ centred_scores["augmented"]:.0%}} of
the digits, against the linear model's {{ centred_scores["linear"]:.0%}}. With the digits
slightly out of place, the scores are {{ moved_scores["augmented"]:.0%}} and
{{ moved_scores["linear"]:.0%}}.

:You will learn to: compute a convolution, follow the shapes through a convolutional
   network, and use augmentation to teach it which changes don't matter
:Read first: :doc:`/lessons/evaluation/classification` and
   :doc:`/lessons/training/deep_networks`
:Reading time: 30 minutes
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional as F

from groundup.data import split_rows
from groundup.exercises import expect, grade, without
from groundup.plotting import BLUE, GREEN, GREY, ORANGE, use_style
from groundup.training import predict, train_step

# sphinx_gallery_thumbnail_number = 4
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# Images as tensors
# -----------------
# Our digits were written by 13 people on printed forms, then scanned, centred and
# reduced to 8 by 8 pixels, each a number from 0 (paper) to 16 (ink). They come with
# scikit-learn, so they need no download. They are the test part of E. Alpaydin
# and C. Kaynak's `Optical Recognition of Handwritten Digits
# <https://archive.ics.uci.edu/ml/datasets/Optical+Recognition+of+Handwritten+Digits>`_
# (1998), from the UCI Machine Learning Repository.
#
# PyTorch keeps images in the shape (rows, channels, height, width), one row for each
# image. A **channel** is one number at every pixel: a colour photograph has three, and
# our grey images have one. Dividing by 16 puts the pixels between 0 and 1, which serves
# instead of standardizing. We also add a blank border of two pixels, to give the
# digits room to move. That is done by ``F.pad``, where ``F`` is the customary short name
# for ``nn.functional``.

digits = load_digits()
images = torch.tensor(digits.images, dtype=torch.float32) / 16  # (1797, 8, 8)
images = F.pad(images.unsqueeze(1), (2, 2, 2, 2))  # (1797, 1, 12, 12)
labels = torch.tensor(digits.target, dtype=torch.int64)  # (1797,)

rest, test = split_rows(len(images), held_out=0.2)
train, val = (rest[rows] for rows in split_rows(len(rest), held_out=0.25))
train_x, train_y = images[train], labels[train]
val_x, val_y = images[val], labels[val]
print(f"rows: {len(train)} train, {len(val)} val, {len(test)} test")

# %%
# Always look at images before you train on them. High values are drawn bright, so the
# ink is white.


def show(axes, image, title="", low=0, high=1, colours="gray"):
    pixels = image.squeeze().numpy()
    axes.imshow(pixels, colours, vmin=low, vmax=high, interpolation="none")
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, loc="center")
    axes.spines[:].set_visible(True)


figure, grid = plt.subplots(3, 10, figsize=(5.6, 2.1))
for digit in range(10):
    for row, image in enumerate(train_x[train_y == digit][:3]):
        show(grid[row, digit], image, str(digit) if row == 0 else "")
plt.show()

# %%
# .. description:: Three examples of each digit from 0 to 9, as coarse white strokes on
#    black squares. They differ in slant and thickness, but all are centred and equally
#    tall.
#
# A baseline that knows nothing about images
# ------------------------------------------
# The simplest classifier lays the 144 pixels out in a line with ``nn.Flatten``, and
# makes each of ten logits a weighted sum of them. All our models will be trained by the
# same function: shuffled mini-batches (``randperm`` and ``split`` stand in for a
# ``DataLoader``), cross-entropy, and Adam with a learning rate that falls along a
# cosine, as in :doc:`/lessons/training/optimizers`. We will come to ``augment`` later.


def train_classifier(model, learning_rate, augment=None, epochs=20):
    optimizer = torch.optim.Adam(model.parameters(), lr=learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for _ in range(epochs):
        for batch in torch.randperm(len(train_x)).split(32):
            x = augment(train_x[batch]) if augment else train_x[batch]
            train_step(model, optimizer, x, train_y[batch], F.cross_entropy)
        schedule.step()
    return model


def accuracy(model, x, y):
    return (predict(model, x).argmax(dim=1) == y).float().mean().item()


# %%
# A baseline deserves its own learning rate, and a linear model can take a high one.
# After scoring it, we ask again with every digit moved sideways. ``roll`` shifts a
# tensor along the given dimensions, and what falls off one edge, here only blank
# border, comes back on the other.


def shift(images, right, down=0):
    return images.roll((down, right), dims=(-2, -1))


def accuracy_by_shift(model):
    return {
        right: accuracy(model, shift(val_x, right), val_y) for right in range(-2, 3)
    }


linear = train_classifier(nn.Sequential(nn.Flatten(), nn.Linear(144, 10)), 0.2)
linear_scores = accuracy_by_shift(linear)
for right, score in linear_scores.items():
    print(f"moved {right:+} pixels: {score:.1%} correct")

# %%
# It reads {{ linear_scores[0]:.0%}} of the centred digits, and
# {{ linear_scores[1]:.0%}} when they are one pixel to the right. You would hardly
# notice such a move. But this model has a separate weight for each pixel, and no idea
# that two pixels are neighbours. What it has learned about a stroke in one column says
# nothing about the same stroke in the next.
#
# .. check:: 0.94 < linear_scores[0] < 0.975
# .. check:: max(linear_scores[-1], linear_scores[1]) < 0.55
#
# A convolution by hand
# ---------------------
# The remedy is to use the same weights everywhere. Take a small grid of weights, called
# a **kernel** or filter. Lay it on a patch of the image, multiply each pixel by the
# weight on top of it, and add up. Slide it along by one pixel and repeat. That is a
# **convolution**, and the grid of sums is a **feature map**.


def convolve(image, kernel):
    size = len(kernel)
    height, width = image.shape[0] - size + 1, image.shape[1] - size + 1
    feature_map = torch.empty(height, width)
    for row in range(height):
        for column in range(width):
            patch = image[row : row + size, column : column + size]
            feature_map[row, column] = (patch * kernel).sum()
    return feature_map


# %%
# Try a kernel that subtracts what is on its left from what is on its right. PyTorch's
# own ``conv2d`` wants four dimensions, and indexing with ``None`` adds the two that are
# missing.

kernel = torch.tensor([[-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0], [-1.0, 0.0, 1.0]])
zero = images[0, 0]  # a handwritten 0, (12, 12)

by_hand = convolve(zero, kernel)
built_in = F.conv2d(zero[None, None], kernel[None, None])[0, 0]
print("shape:", tuple(zero.shape), "->", tuple(by_hand.shape))
print("same as conv2d:", torch.allclose(by_hand, built_in, atol=1e-5))

# %%
# They agree. The map is two pixels smaller than the image, because a kernel of width 3
# fits into a width of 12 in only 10 places. (A mathematician would flip the kernel
# first and call our version a cross-correlation. For weights that are learned, it makes
# no difference.)
#
# .. check:: by_hand.shape == (10, 10) and torch.allclose(by_hand, built_in, atol=1e-5)
#
# Here is one position of the kernel, and the one number that it produces.


def place_kernel(column, row=4):
    print(f"at row {row}, column {column} the sum is {by_hand[row, column]:+.2f}")
    _, (left, middle, right) = plt.subplots(
        1, 3, figsize=(5.6, 2.5), width_ratios=[12, 5, 12]
    )
    show(left, zero, "image")
    show(middle, kernel, "kernel", -3, 3, "RdBu_r")
    middle.set(xticks=range(3), xticklabels=["−1", "0", "+1"])
    show(right, by_hand, "feature map", -3, 3, "RdBu_r")
    for axes, size in [(left, 3), (right, 1)]:
        corner = (column - 0.5, row - 0.5)
        axes.add_patch(plt.Rectangle(corner, size, size, fill=False, ec=GREEN, lw=2.5))
    plt.show()


place_kernel(2)

# %%
# .. description:: A handwritten 0 with a 3 by 3 patch outlined, the kernel with its
#    columns of −1, 0 and +1, and the feature map with the matching pixel outlined. The
#    map is positive down the left side of each upright stroke and negative down its
#    right side.
# .. slider:: place_kernel
#    :over: range(10)
#    :label: Column of the kernel
#
# This kernel finds upright edges. From left to right, the map is positive (red) where
# paper turns to ink, and negative (blue) where ink turns back to paper. And since the
# same nine weights are used everywhere, moving the digit does nothing to the map except
# move it.

move_first = convolve(shift(zero, 1), kernel)
move_last = shift(convolve(zero, kernel), 1)
print("the order makes no difference:", torch.allclose(move_first, move_last))

# %%
# This property is called **equivariance**: the output moves with the input. We want
# something more, **invariance**, where the answer does not change at all. That needs
# one more kind of layer.
#
# .. check:: torch.allclose(move_first, move_last) and not torch.allclose(move_first, by_hand)
#
# From one kernel to a network
# ----------------------------
# In :doc:`/lessons/training/batches`, pooling combined the readings of a sequence.
# **Max pooling** cuts a feature map into squares and keeps the largest value of each.
# It remembers that a feature was found, and forgets exactly where.

small_map = torch.tensor([[[0.0, 9, 0, 0], [1, 2, 0, 3], [0, 0, 5, 0], [0, 0, 4, 0]]])
pooled = F.max_pool2d(small_map, 2)  # squares of 2 by 2
print(small_map[0], pooled[0], sep="\n")

# %%
# .. check:: pooled.tolist() == [[[9, 3], [0, 5]]]
#
# A **convolutional network**, or CNN, alternates convolutions with pooling, and learns
# its kernels by gradient descent like any other weights.
#
# - ``nn.Conv2d(1, 16, 3)`` holds 16 kernels of 3 by 3, each with a bias. Their 16 maps
#   are the channels of its output. ``padding=1`` surrounds the input with zeros, so
#   that the maps keep its size.
# - Each kernel of the second convolution reads all 16 channels at once, so it can find
#   combinations of edges, such as a corner or a loop.
# - ``nn.BatchNorm2d`` standardizes each channel, which steadies training. It is the
#   batch normalization of :doc:`/lessons/training/deep_networks`, for images.
# - The last pooling takes the maximum over each whole map. This **global pooling**
#   leaves 32 numbers that say how strongly each feature appears *anywhere*.


def new_cnn():
    return nn.Sequential(
        nn.Conv2d(1, 16, kernel_size=3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, kernel_size=3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),  # pool each map down to 1 by 1, whatever its size
        nn.Flatten(),
        nn.Linear(32, 10),
    )


# %%
# Most errors with such networks are errors of shape. To see the shapes, pass a few
# images through one layer at a time.

cnn = new_cnn()
signal = train_x[:5]
print("layer             shape     parameters")
print(f"{'input':17} {tuple(signal.shape)}")
for layer in cnn:
    signal = layer(signal)
    count = sum(parameter.numel() for parameter in layer.parameters())
    print(f"{type(layer).__name__:17} {tuple(signal.shape)!s:15} {count:4}")

# %%
# The first layer has 16 × (9 + 1) = 160 parameters, and would have no more for a grey
# photograph of a million pixels. An ``nn.Linear`` from our 144 pixels to the same 16
# maps would have {{ (144 + 1) * 16 * 144:,}}. The second convolution has 32 × (16 × 9 +
# 1) = 4,640.
#
# .. check:: [sum(p.numel() for p in cnn[i].parameters()) for i in (0, 3)] == [160, 4640]
#
# Now train it, and look at what some of its first kernels make of our 0.

train_classifier(cnn, learning_rate=0.01)
cnn_scores = accuracy_by_shift(cnn)
print(f"centred validation rows: {cnn_scores[0]:.1%} correct")

kernels = cnn[0].weight.detach()  # (16, 1, 3, 3)
maps = predict(cnn[:2], zero[None, None])[0]  # after the ReLU, (16, 12, 12)
strongest = maps.amax(dim=(1, 2)).argsort(descending=True)[:6]

figure, grid = plt.subplots(2, 6, figsize=(5.6, 2))
for (top, bottom), channel in zip(grid.T, strongest, strict=True):
    limit = kernels[channel].abs().max()
    show(top, kernels[channel], "", -limit, limit, "RdBu_r")
    show(bottom, maps[channel], "", 0, maps[channel].max())
grid[0, 0].set_ylabel("kernel")
grid[1, 0].set_ylabel("its map")
plt.show()

# %%
# .. description:: Six learned 3 by 3 kernels, red for positive weights and blue for
#    negative. Under each is its feature map for the handwritten 0, in which a different
#    part of the ring is bright.
#
# Nobody designed these kernels. Each has come to respond to strokes or edges of its own
# kind, because that helped to tell digits apart. The network reads
# {{ cnn_scores[0]:.1%}} of the validation rows, against the baseline's
# {{ linear_scores[0]:.1%}}.
#
# .. check:: not cnn.training and cnn[4].num_batches_tracked == 1 + 20 * 34
# .. check:: cnn_scores[0] > 0.97 and cnn_scores[0] > linear_scores[0] + 0.005
#
# Two pixels are easier than one
# ------------------------------
# The network has only ever seen centred digits. But its maps move with the digit, and
# global pooling forgets position, so it ought to read moved ones just as well. Let's
# see.

for right, score in cnn_scores.items():
    print(f"moved {right:+} pixels: {score:.1%} correct")
after_one = (cnn_scores[-1] + cnn_scores[1]) / 2
after_two = (cnn_scores[-2] + cnn_scores[2]) / 2

# %%
# It is far better than the baseline, with an oddity: a move of two pixels leaves
# {{ after_two:.0%}} right, and a move of one only {{ after_one:.0%}}.
#
# .. check:: 0.8 < after_one < after_two - 0.015 and after_two > 0.96
#
# The culprit is ``nn.MaxPool2d(2)``. Its squares lie on a fixed grid with a spacing, or
# **stride**, of two. Move the image by two, and each square gets the contents of its
# neighbour, so the pooled map just moves by one. Move it by one, and the pixels are
# paired up differently. To see it, move a single row of pixels, and then pool it:

stroke = torch.tensor([[0.0, 0, 7, 9, 0, 0, 0, 0]])
pooled_strokes = [F.max_pool1d(stroke.roll(right), 2)[0].tolist() for right in range(3)]
for right, values in enumerate(pooled_strokes):
    print(f"moved by {right}: {values}")

# %%
# Moved by one, the thin stroke has become a thick one, and the second convolution sees
# a different picture. Nearly every CNN has strides in it, so the saying that CNNs
# ignore position is only roughly true. If it matters to you, measure it.
#
# .. check:: pooled_strokes == [[0, 9, 0, 0], [0, 7, 9, 0], [0, 0, 9, 0]]
#
# Teach it the rest
# -----------------
# What the layers don't guarantee, the data can teach. **Augmentation** changes each
# training image at random, every time it is used, in a way that leaves its label true.
# We move each by up to two pixels, both across and down. Validation rows are left as
# they are.


def jiggle(images):
    moves = torch.randint(-2, 3, (len(images), 2)).tolist()  # a new move for each image
    return torch.stack(
        [shift(image, *move) for image, move in zip(images, moves, strict=True)]
    )


augmented = train_classifier(new_cnn(), 0.01, augment=jiggle)
augmented_scores = accuracy_by_shift(augmented)
print(f"at its worst shift: {min(augmented_scores.values()):.1%} correct")

# %%
# A move of one pixel no longer troubles it. Would augmentation have been enough, without
# the convolutions? For a fair test, the linear model gets the same help.

linear_augmented = nn.Sequential(nn.Flatten(), nn.Linear(144, 10))
train_classifier(linear_augmented, 0.02, augment=jiggle)  # noisier: a lower rate
linear_augmented_scores = accuracy_by_shift(linear_augmented)

figure, axes = plt.subplots()
for name, scores, style, colour, label_height in [
    ("CNN, augmented", augmented_scores, "o-", GREEN, 101),
    ("CNN", cnn_scores, "s--", BLUE, 93),
    ("linear, augmented", linear_augmented_scores, "^:", GREY, 44),
    ("linear", linear_scores, "v-", ORANGE, 15),
]:
    axes.plot(list(scores), [100 * s for s in scores.values()], style, color=colour)
    axes.text(2.15, label_height, name, color=colour, va="center")
axes.set(xlim=(-2.2, 3.9), ylim=(0, 105), xticks=range(-2, 3))
axes.set(xlabel="digits moved to the right (pixels)", ylabel="read correctly (%)")
plt.show()

# %%
# .. description:: Validation accuracy against a sideways move of −2 to 2 pixels. The
#    linear model has a sharp peak at 0, and with augmentation stays at about half or
#    less everywhere. The CNN is high but dips at −1 and +1. The augmented CNN is level
#    near the top.
#
# The linear model is now poor everywhere. One weight for each pixel cannot describe a
# digit in 25 places at once, and in trying it loses the centred digits too.
# Augmentation helps only if the model is flexible enough to fit the varied images.
#
# .. check:: min(augmented_scores.values()) > max(0.965, after_one + 0.015)
# .. check:: sum(augmented_scores.values()) / 5 > 0.976
# .. check:: max(linear_augmented_scores.values()) < 0.62
#
# .. warning:: An augmentation is a statement about your data. A mirrored cat is still a
#    cat, but a 6 turned upside down is a 9. And if the position of a peak is what
#    identifies your spectrum, moving it makes the label false. Split first and augment
#    afterwards, or near-copies of the validation rows will leak into training.
#
# The test rows, once
# -------------------
# Every choice so far was made on the validation rows. For the final scores we use the
# test rows, both as they are and with each digit moved at random.

test_x, test_y = images[test], labels[test]
moved_x = jiggle(test_x)
centred_scores, moved_scores = {}, {}
print("            centred    moved")
for name, model in [("linear", linear), ("CNN", cnn), ("augmented", augmented)]:
    centred_scores[name] = accuracy(model, test_x, test_y)
    moved_scores[name] = accuracy(model, moved_x, test_y)
    print(f"{name:10} {centred_scores[name]:8.1%} {moved_scores[name]:8.1%}")

# %%
# On centred digits the convolutions gain a few percentage points: the augmented CNN
# misreads {{ (1 - centred_scores["augmented"]) * len(test):.0f }} of the
# {{ len(test) }} and the linear model
# {{ (1 - centred_scores["linear"]) * len(test):.0f }}. With counts so small, a
# difference of three or four digits between the two CNNs could be luck. Whoever centred
# these digits had already done the hard part. On moved digits the linear model is lost,
# and only the augmented CNN keeps its score. The plain one drops to
# {{ moved_scores["CNN"]:.1%}}, now that they move up and down as well as sideways.
#
# .. check:: centred_scores["linear"] < min(centred_scores["CNN"], centred_scores["augmented"])
# .. check:: centred_scores["augmented"] - centred_scores["linear"] < 0.06
# .. check:: moved_scores["CNN"] < after_one
# .. check:: moved_scores["linear"] < 0.3 and moved_scores["augmented"] > max(0.96, moved_scores["CNN"] + 0.04)
#
# One caution: we split the rows at random, so the same people wrote the training and
# the test digits. These scores are for more digits from those hands. A score for a
# stranger's writing would need a split by writer, as :doc:`/lessons/evaluation/leakage`
# explains.
#
# What to remember
# ----------------
# - A convolution applies one small kernel at every position. It suits data whose
#   neighbours are related and whose patterns can turn up anywhere: ``nn.Conv2d`` for
#   images, ``nn.Conv1d`` for signals. The columns of a table have no such order.
# - Images have the shape (rows, channels, height, width). When in doubt, print the
#   shape after each layer.
# - Feature maps move with the image, and pooling forgets position. Strides make that
#   forgetting imperfect.
# - Augment the training rows, afresh each time, with changes that keep the label true.
# - Run the linear baseline. On tidy data it may be nearly as good.
#
# Exercises
# ---------
# .. exercise:: Many channels
#
# Write what ``nn.Conv2d`` does to one image, without padding or bias. ``image`` has
# shape (channels, height, width) and ``weight`` has shape (kernels, channels, size,
# size). Return one feature map for each kernel, stacked. Use our ``convolve``.
#
# .. hint:: Each kernel has one slice for each channel. Convolve every channel with its
#    slice, then combine the results into one map.


def convolve_channels(image, weight):
    # <solution>
    maps = []
    for slices in weight:  # one kernel, (channels, size, size)
        maps.append(sum(convolve(image[c], slices[c]) for c in range(len(image))))
    return torch.stack(maps)
    # <wrong>
    # return torch.stack([convolve(image.sum(0), slices.sum(0)) for slices in weight])
    # </solution>


# %%
def check_convolve_channels():
    for channels, count, size in [(1, 2, 3), (3, 4, 3), (2, 1, 2)]:
        image = torch.randn(channels, 5, 6)
        weight = torch.randn(count, channels, size, size)
        case = f"for a weight of shape {tuple(weight.shape)}"
        with without(F.conv2d):
            result = convolve_channels(image, weight)
        expect(result, F.conv2d(image, weight), case)


grade(check_convolve_channels)

# %%
# .. solution::
#
# The channels are summed away, and each kernel makes one new channel. So across
# positions a convolution shares its weights, and across channels it is an ordinary
# linear layer. A kernel of size 1 is that layer alone, applied at every pixel.

# %%
# .. exercise:: Repair the channels
#
# Most image libraries give colour photographs the shape (rows, height, width,
# channels). This function should convert them for PyTorch. Its result has the right
# shape, and a network accepts it, but the pictures are scrambled.
#
# .. hint:: ``reshape`` keeps the numbers in their order and only cuts them up
#    differently. You want to reorder the dimensions themselves.


def channels_first(photos):
    # <solution>
    return photos.permute(0, 3, 1, 2)
    # <starter>
    # rows, height, width, channels = photos.shape
    # return photos.reshape(rows, channels, height, width)
    # <wrong>
    # return photos.transpose(1, 3)
    # </solution>


# %%
def check_channels_first():
    for shape in [(2, 4, 4, 3), (1, 5, 7, 3), (3, 2, 6, 4)]:
        photos = torch.rand(shape)
        planes = torch.stack([photos[..., c] for c in range(shape[3])], dim=1)
        expect(channels_first(photos), planes, f"for photos of shape {shape}")


grade(check_channels_first)

# %%
# .. solution::
#
# ``permute`` lists the old dimensions in their new order. ``transpose(1, 3)`` is a near
# miss: it swaps height and width as well, and on square images no shape would tell you.
# Drawing one image just before it enters the network catches both mistakes.

# %%
# .. exercise:: A larger page
#
# Put each validation digit in the corner of a blank page of 24 by 24 pixels, a size
# that no model has seen. Predict what the augmented CNN will do, and what the linear
# model will do.
#
# .. hint:: Which layers have a number of weights that depends on the size of the image?

pages = F.pad(val_x, (12, 0, 12, 0))  # (360, 1, 24, 24)
page_scores = {}
for name, model in [("augmented CNN", augmented), ("linear", linear)]:
    try:
        page_scores[name] = accuracy(model, pages, val_y)
        print(f"{name}: {page_scores[name]:.1%} correct")
    except RuntimeError as error:
        print(f"{name}: {error}")

# %%
# .. solution::
#
# The linear model has weights for 144 pixels and cannot take 576. The CNN reads
# {{ page_scores["augmented CNN"]:.0%}}: its kernels slide over a page of any size, and
# global pooling always leaves 32 numbers. Many CNNs flatten their last maps without
# pooling them. That keeps the positions, which some tasks need, and ties the network to
# one size of image.
#
# .. check:: page_scores["augmented CNN"] > 0.93 and "linear" not in page_scores
