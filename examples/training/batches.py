"""
A batch should not change the answer
====================================

How do you put sequences of different lengths into one tensor? You pad them, and the
padding quietly becomes data. One test catches this and most other batching mistakes:
the result must be the same as with one sequence at a time.

.. cover::

Batching is there to save time and memory, and should make no other difference. We apply
that test to padding, masks, packing, gradient accumulation and worker processes. A
network that fails the test has {{ naive_error / masked_error:.1f }} times the error of
one that passes, and raises no exception.

:You will learn to: write a ``Dataset``, batch sequences of unequal length, split a batch
   that is too large for memory, and load data in parallel
:Read first: :doc:`/lessons/pendulum/pendulum_variations` and
   :doc:`/lessons/training/optimizers`
:Reading time: 35 minutes
"""

import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, Dataset, Subset

from groundup.data import split_rows
from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, rms_error
from groundup.plotting import BLUE, GREEN, INK, ORANGE, use_style

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A data set that is not a table
# ------------------------------
# Imagine 600 specimens, each measured again and again with a noisy instrument: some 5
# times, some 40. From a specimen's readings we want its true value. We know a very good
# answer, the average of the readings, so we will be able to tell whether a network is
# doing its job.
#
# These data don't fit in a ``TensorDataset``, which needs rows of one shape. But a
# **data set**, to PyTorch, is just an object with two methods: ``__len__`` says how
# many rows there are, and ``__getitem__`` returns the row with a given number. Here a
# row is a whole specimen.


class Specimens(Dataset):
    def __init__(self, count):
        self.values = torch.randn(count, 1)  # already standardized
        lengths = torch.randint(5, 41, (count,))
        self.readings = [
            value + 0.5 * torch.randn(length, 1)  # (length, 1)
            for value, length in zip(self.values, lengths, strict=True)
        ]

    def __len__(self):
        return len(self.readings)

    def __getitem__(self, index):
        return self.readings[index], self.values[index]


# %%
# Ours keeps everything in memory. If yours is too large for that, keep a list of file
# names, and open one file in ``__getitem__``. Nothing else in this lesson would change.
#
# A ``Subset`` is a data set made of some of another's rows, without copying them. That
# is how we hold out the validation rows.

specimens = Specimens(600)
train_rows, val_rows = split_rows(len(specimens), held_out=1 / 3)
train_set = Subset(specimens, train_rows.tolist())
val_set = Subset(specimens, val_rows.tolist())

val_values = specimens.values[val_rows]  # (200, 1)
averages = torch.stack([readings.mean(dim=0) for readings, _ in val_set])
baseline = rms_error(averages, val_values)

print("lengths:", *[len(train_set[index][0]) for index in range(8)], "...")
print(f"rms error of the plain average: {baseline:.3f}")

# %%
# Our network should match that error.
#
# .. check:: 0.1 < baseline < 0.16
#
# From rows to batches
# --------------------
# A ``DataLoader`` does three things for each batch. It picks some row numbers, asks the
# data set for each of those rows, and hands the list of rows to a **collate function**,
# which joins them into tensors. The default one stacks them, so it fails here.

try:
    next(iter(DataLoader(train_set, batch_size=8)))
except RuntimeError as error:
    refusal = str(error)
    print(textwrap.fill(refusal, 40))

# %%
# .. check:: len(refusal) > 0
#
# A tensor must be rectangular. The usual remedy is **padding**: extend each sequence
# with zeros to the length of the longest in its batch. Our collate function also
# returns the true lengths, since afterwards nobody could tell a padded zero from a
# reading of zero.


def collate(rows):
    sequences, values = zip(*rows, strict=True)
    lengths = torch.tensor([len(sequence) for sequence in sequences])
    padded = pad_sequence(sequences, batch_first=True)  # (rows, longest, 1)
    return padded, lengths, torch.stack(values)


padded, lengths, values = next(iter(DataLoader(train_set, 8, collate_fn=collate)))
print("padded", tuple(padded.shape), "values", tuple(values.shape))

# %%
# From the lengths we can make a mask: a tensor of booleans that says which positions
# are real. Comparing a row of positions with a column of lengths broadcasts to the
# whole batch.


def real_positions(padded, lengths):
    return torch.arange(padded.shape[1]) < lengths.unsqueeze(1)  # (rows, longest)


mask = real_positions(padded, lengths)

figure, axes = plt.subplots(figsize=(5.6, 2.8))
row, position = mask.nonzero().T
axes.plot(position, row, "s", color=BLUE, markersize=6, label="reading: mask is True")
row, position = (~mask).nonzero().T
axes.plot(position, row, "x", color=ORANGE, markersize=5, label="padding: False")
axes.set(xlabel="position in the sequence", ylabel="row of the batch", ylim=(7.7, -0.7))
figure.legend(loc="outside upper center", ncols=2)
plt.show()

# %%
# .. description:: A batch of eight rows drawn as a grid. Each row starts with a run of
#    real readings, of its own length, and crosses for padding fill it out to the length
#    of the longest.
#
# In this batch, {{ (~mask).float().mean():.0% }} of the numbers are padding.
#
# .. check:: (mask.sum(dim=1) == lengths).all() and (padded[~mask] == 0).all() and (padded[mask] != 0).all()
#
# The padding becomes data
# ------------------------
# A network for such data has to turn any number of readings into one answer. A simple
# way is **pooling**: pass each reading through the same small network, average the
# results over the sequence, and pass the average through a last layer. ``nn.Linear``
# acts on the last dimension, however many come before it, so the first part needs no
# loop. Here is the obvious code.


class Pooled(nn.Module):
    def __init__(self):
        super().__init__()
        self.each = nn.Sequential(nn.Linear(1, 32), nn.ReLU())
        self.head = nn.Linear(32, 1)

    def forward(self, padded, lengths):
        features = self.each(padded)  # (rows, longest, 32)
        return self.head(features.mean(dim=1))  # (rows, 32) -> (rows, 1)


# %%
# Train it on batches of 32, with a
# :doc:`cosine schedule </lessons/training/optimizers>`. The training loader shuffles,
# so each epoch has different batches. The validation loader must not, or its answers
# would no longer line up with ``val_values``.


def train(network, epochs=20):
    loader = DataLoader(train_set, batch_size=32, shuffle=True, collate_fn=collate)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.02)
    steps = epochs * len(loader)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    network.train()
    for _ in range(epochs):
        for padded, lengths, values in loader:
            optimizer.zero_grad()
            mean_squared_error(network(padded, lengths), values).backward()
            optimizer.step()
            scheduler.step()
    return network


def answers(network, batch_size):
    network.eval()
    loader = DataLoader(val_set, batch_size, collate_fn=collate)
    with torch.no_grad():
        return torch.cat([network(padded, lengths) for padded, lengths, _ in loader])


# %%
# Then apply the test. Ask about the validation rows in batches, and again one at a
# time. A batch of one has no padding, so that second answer depends on the readings
# alone.


def batch_test(network):
    together, alone = answers(network, batch_size=32), answers(network, batch_size=1)
    error, gap = rms_error(together, val_values), (together - alone).abs().max()
    print(f"rms error in batches of 32: {error:.3f}")
    print(f"rms error one at a time:    {rms_error(alone, val_values):.3f}")
    print(f"largest change in an answer: {gap:.4f}")
    return error, gap


naive = train(Pooled())
naive_error, naive_gap = batch_test(naive)

# %%
# Its error is {{ naive_error / baseline:.1f }} times that of the plain average. You
# might blame the network's size or the learning rate, but the last line gives the real
# cause away. The same specimen gets answers as much as {{ naive_gap:.1f }} apart,
# depending on what else is in its batch.
#
# .. check:: naive_error > 2 * baseline and naive_gap > 0.5
#
# Mask it out
# -----------
# ``mean(dim=1)`` made two mistakes. It added in the padding's features (the small
# network's outputs there), which are not even zero, because the layer has a bias. And
# it divided by the padded length. So we set those features to zero, and divide by the
# true length. ``~mask`` swaps ``True`` and ``False``, and ``masked_fill`` puts a value
# wherever its mask is ``True``.


class MaskedPooled(Pooled):
    def forward(self, padded, lengths):
        mask = real_positions(padded, lengths).unsqueeze(2)  # (rows, longest, 1)
        features = self.each(padded).masked_fill(~mask, 0)  # (rows, longest, 32)
        return self.head(features.sum(dim=1) / lengths.unsqueeze(1))


masked = train(MaskedPooled())
masked_error, masked_gap = batch_test(masked)

# %%
# The batch no longer matters, and the network is about as good as the plain average.
# (The two answers may still differ in the seventh digit, because sums are rounded in a
# different order. Compare them with ``torch.allclose``, never with ``==``.)
#
# .. check:: masked_gap < 1e-5 and masked_error < 1.15 * baseline
#
# To see what went wrong, take one short sequence and give it more and more padding.

short = [row for row in val_set if len(row[0]) <= 12]
readings, _ = max(short, key=lambda row: row[1])  # the one with the highest value
average = readings.mean()
length = torch.tensor([len(readings)])
extras = range(41 - len(readings))


def with_padding(network, extra):
    sequence = torch.cat([readings, torch.zeros(extra, 1)])
    with torch.no_grad():
        return network(sequence.unsqueeze(0), length).item()


naive_curve = torch.tensor([with_padding(naive, extra) for extra in extras])
masked_curve = torch.tensor([with_padding(masked, extra) for extra in extras])

# %%
# We plot both networks' answers beside the plain average, which is what they ought to
# say.

figure, axes = plt.subplots()
axes.axhline(average, color=INK, linestyle="--", linewidth=1)
axes.plot(extras, masked_curve, "s-", color=GREEN)
axes.plot(extras, naive_curve, "o-", color=ORANGE)
end = extras[-1]
axes.text(end, 1.07 * average, "average of the readings", color=INK, ha="right")
axes.text(end, 0.86 * masked_curve[-1], "with a mask", color=GREEN, ha="right")
axes.text(end, 0.65 * naive_curve[-1], "without a mask", color=ORANGE, ha="right")
axes.set(xlabel="zeros of padding", ylabel="the network's answer", ylim=(0, None))
axes.set_title(f"One specimen, the same {len(readings)} readings")
plt.show()

# %%
# .. description:: Two networks' answers for one specimen, against the amount of
#    padding. With a mask, the answer is a level line near the average of the readings.
#    Without one, it starts too high and sinks far below that average as padding is
#    added.
#
# Without a mask, the zeros dilute the readings. The network has learned to make up for
# a *typical* amount of dilution, so it overshoots when there is none. That is just the
# situation when you put it to use on one new specimen.
#
# .. check:: naive_curve[0] > 1.1 * masked_curve[0] and naive_curve[-1] < 0.6 * average and (naive_curve.diff() < 0).all()
# .. check:: masked_curve.std() < 1e-5 and abs(masked_curve[0] - average) < 0.1 * average
#
# Anything that combines positions needs the mask: a mean, a maximum, a loss with one
# term for each position, and :doc:`attention </lessons/architectures/attention>`.
# When a PyTorch function takes a mask, read whether ``True`` means "keep" or "ignore".
# Both conventions are in use.
#
# Packing, for layers that read in order
# --------------------------------------
# An average ignores the order of the readings. When order matters, one choice is a
# **recurrent layer**, such as ``nn.LSTM``.
# :doc:`A later lesson </lessons/architectures/sine_lstm>` trains one; for now you need
# only this. It reads a sequence one position at a time, and keeps a short list of
# numbers, its *state*, which it updates with each reading. The final state is its
# summary of the sequence.
#
# A mask afterwards cannot repair that summary, because the layer carries on updating
# through the padding. It has to stop at the right place. **Packing** tells it where: it
# rearranges a padded batch by position, leaves the padding out, and records how many
# sequences are still going at each position.

tiny = [torch.tensor([1, 2, 3, 4]), torch.tensor([10, 20]), torch.tensor([100])]
tiny_packed = pack_padded_sequence(
    pad_sequence(tiny, batch_first=True), [4, 2, 1], batch_first=True
)
print("data:       ", tiny_packed.data.tolist())
print("batch_sizes:", tiny_packed.batch_sizes.tolist())

# %%
# First come all three first readings, then the two second ones, and so on. Recurrent
# layers accept this in place of a tensor. The test needs no training, so we apply it to
# a new layer and our batch of eight. With ``enforce_sorted=False``, the rows need not
# be in order of length.
#
# .. check:: tiny_packed.data.tolist() == [1, 10, 100, 2, 20, 3, 4] and tiny_packed.batch_sizes.tolist() == [3, 2, 1, 1]

lstm = nn.LSTM(input_size=1, hidden_size=16, batch_first=True)


def summary(sequences):
    with torch.no_grad():
        _, (state, _) = lstm(sequences)  # the final state: (1, rows, 16)
    return state[0]


one_by_one = [padded[row : row + 1, : lengths[row]] for row in range(8)]  # no padding
alone = torch.cat([summary(sequence) for sequence in one_by_one])
packed = pack_padded_sequence(padded, lengths, batch_first=True, enforce_sorted=False)
padded_gaps = (summary(padded) - alone).abs().amax(dim=1)
packed_gaps = (summary(packed) - alone).abs().amax(dim=1)

print("change in the summary")
print("length   padded   packed")
for row in lengths.argsort(stable=True):
    print(f"{lengths[row]:6}   {padded_gaps[row]:.4f}   {packed_gaps[row]:.4f}")

# %%
# With padding, only the longest sequence gets the right summary. With packing they all
# do, and they come back in their original order. If you need the layer's output at
# every position, ``nn.utils.rnn.pad_packed_sequence`` turns it back into a padded
# tensor.
#
# .. check:: packed_gaps.max() < 1e-5 and ((padded_gaps > 1e-3) == (lengths < lengths.max())).all()
#
# A batch too large for memory
# ----------------------------
# Autograd keeps every layer's activations until ``backward()``, so memory grows with
# the size of the batch. When the batch that you want does not fit, use the fact from
# :doc:`/lessons/first_steps/gradients` that ``backward()`` *adds* to ``.grad``. Send
# the batch through in pieces, call ``backward()`` for each, which frees its
# activations, and take one step at the end. This is what **gradient accumulation** is
# for.
#
# The known answer is the gradient of the whole batch, here 100 rows. The pieces have
# 32, 32, 32 and 4 rows, and the question is how to weight their losses. We try three
# rules, each a function from a piece's number of rows to its weight.

network = MaskedPooled()
big_batch = Subset(train_set, range(100))


def accumulate(piece_size, weight):
    network.zero_grad()  # once, before the first piece
    pieces = DataLoader(big_batch, piece_size, collate_fn=collate)
    for padded, lengths, values in pieces:
        loss = mean_squared_error(network(padded, lengths), values)
        (weight(len(values)) * loss).backward()
    # optimizer.step() would go here, after the last piece
    return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])


whole = accumulate(100, lambda rows: 1)
misses = {}
print("weighted            gradient is off by")
for name, weight in [
    ("not at all", lambda rows: 1),
    ("by 1 / pieces", lambda rows: 1 / 4),
    ("by rows / all rows", lambda rows: rows / 100),
]:
    misses[name] = (accumulate(32, weight) - whole).norm() / whole.norm()
    print(f"{name:19} {misses[name]:18.1%}")

# %%
# Each piece's loss is already a mean, so simply adding them gives a gradient several
# times too large. Dividing by the number of pieces is the usual advice, but it is right
# only when they are equal. Here it gives each of the last four rows eight times the say
# of the others. Weight each piece by its share of the rows, and the gradient is that of
# the whole batch.
#
# .. check:: misses["not at all"] > 1.5 and misses["by 1 / pieces"] > 0.01 and misses["by rows / all rows"] < 1e-5
#
# The same goes for a validation loss collected over batches: weight each batch's mean
# by its rows, or the score will change with the batch size. One layer defeats all this.
# Batch normalization (:doc:`/lessons/training/deep_networks`) mixes the rows of a batch
# on purpose while training, so with it, four small batches are not one large one.
#
# That layer can also fail outright if the last batch of an epoch holds a single row.
# With ``drop_last=True``, a ``DataLoader`` leaves out the last batch whenever it is
# short. Use that for a shuffled training loader, and never for validation, where every
# row must be scored.
#
# Loading in parallel
# -------------------
# If ``__getitem__`` is slow, because it decodes an image or reads a file, training
# waits for it. With ``num_workers=2`` the loader starts two **workers**, separate
# processes that prepare the coming batches while the network is busy. For data already
# in memory they only add overhead, so leave the default of 0 until you have measured a
# wait.
#
# On Windows and macOS, and on Linux from Python 3.14, a worker starts by importing your
# script. So the data set's class must be in a file, not in a notebook cell, and the
# code that uses the loader must sit under ``if __name__ == "__main__":``, or each
# worker would try to start workers of its own. To follow those rules wherever you run
# this lesson, we write a small script. Its data set draws two random numbers for each
# row, as one that adds fresh noise to its rows would.

script = """
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info

class Draws(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return index, get_worker_info().id, self.rng.random(), torch.rand(())

if __name__ == "__main__":
    torch.manual_seed(0)
    for batch in DataLoader(Draws(), batch_size=2, num_workers=2):
        for row, worker, own, shared in zip(*batch):
            print(f"{row:3} {worker:8} {own:10.3f} {shared:12.3f}")
"""

# %%
# ``subprocess.run`` starts it as you would from a terminal, and collects what it
# prints.

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "two_workers.py"
    path.write_text(script)
    finished = subprocess.run(
        [sys.executable, path], capture_output=True, text=True, check=True
    )

print("row   worker   self.rng   torch.rand")
print(finished.stdout, end="")
table = [
    [float(word) for word in line.split()] for line in finished.stdout.splitlines()
]
row_numbers, workers, own_draws, torch_draws = torch.tensor(table).T

# %%
# The workers take turns, a batch each, and the rows still arrive in order. But look at
# the third column: every number comes twice. Each worker got its own *copy* of the data
# set, with a copy of the generator inside, so both draw the same "random" numbers. By
# default the copies are made afresh for each epoch, so every epoch would repeat them
# too. PyTorch gives its own global generator a new seed in each worker, so the last
# column is sound. In ``__getitem__``, draw from ``torch.rand`` and its relatives, and
# don't expect a change to ``self`` to outlive the worker.
#
# .. check:: row_numbers.tolist() == list(range(8)) and workers.tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
# .. check:: torch.equal(own_draws[workers == 0], own_draws[workers == 1]) and (torch_draws[workers == 0] != torch_draws[workers == 1]).all()
#
# What to remember
# ----------------
# - A ``Dataset`` returns one row. A ``DataLoader`` picks rows, and its collate function
#   joins them.
# - When you pad, keep the lengths. Mask whatever combines positions, and pack for
#   recurrent layers.
# - Test any batched model against one row at a time, in evaluation mode. It needs no
#   training and takes a moment.
# - When you add up losses or gradients over batches, weight each by its number of rows.
# - Workers need ``if __name__ == "__main__":``, and each has its own copy of the data
#   set.
#
# Exercises
# ---------
# .. exercise:: The highest reading
#
# Pooling can take a maximum instead of a mean. This function should return each
# sequence's highest reading, with shape (rows, 1). It uses the mask, and it is still
# wrong for some specimens. Repair it.
#
# .. hint:: Zero changes nothing in a sum. Which value changes nothing in a maximum?


def highest(padded, lengths):
    mask = real_positions(padded, lengths).unsqueeze(2)  # (rows, longest, 1)
    # <solution>
    return padded.masked_fill(~mask, -torch.inf).amax(dim=1)
    # <starter>
    # return padded.masked_fill(~mask, 0).amax(dim=1)
    # <wrong>
    # return padded.masked_fill(mask, -torch.inf).amax(dim=1)
    # </solution>


# %%
def check_highest():
    for shift in [0, -3, -5000]:
        rows = [(x + shift, y) for x, y in Subset(train_set, range(20))]
        one_at_a_time = torch.stack([x.amax(dim=0) for x, _ in rows])
        padded, lengths, _ = collate(rows)
        expect(highest(padded, lengths), one_at_a_time, f"for readings around {shift}")
    padded, lengths = torch.tensor([[[-1.0], [0.0], [0.0]]]), torch.tensor([2])
    expect(highest(padded, lengths), torch.zeros(1, 1), "for the readings -1 and 0")


grade(check_highest)

# %%
# .. solution::
#
# When all the readings are negative, a padded zero beats them. That is so for
# {{ sum(bool(x.max() < 0) for x in specimens.readings) }} of our 600 specimens. Minus
# infinity never wins. Attention masks use the same trick.
#
# .. check:: sum(bool(x.max() < 0) for x in specimens.readings) > 30

# %%
# .. exercise:: A loss for every position
#
# Some networks give an answer at every position. Return the mean squared error over the
# real positions of a batch, with each counting equally. ``prediction`` and ``target``
# have shape (rows, longest, 1), and may hold any numbers where there is padding.
#
# .. hint:: Indexing a tensor with a mask picks out the entries where the mask is
#    ``True``.


def masked_loss(prediction, target, lengths):
    # <solution>
    mask = real_positions(target, lengths)
    return mean_squared_error(prediction[mask], target[mask])
    # <wrong>
    # mask = real_positions(target, lengths).unsqueeze(2)
    # return ((prediction - target).square() * mask).mean()
    # </solution>


# %%
def check_masked_loss():
    for sizes in [[3, 3], [5, 1, 2], [2, 9, 9, 4]]:
        guesses = [torch.randn(size, 1) for size in sizes]
        truths = [torch.randn(size, 1) for size in sizes]
        result = masked_loss(
            pad_sequence(guesses, batch_first=True, padding_value=7),
            pad_sequence(truths, batch_first=True, padding_value=-3),
            torch.tensor(sizes),
        )
        wanted = nn.functional.mse_loss(torch.cat(guesses), torch.cat(truths))
        expect(result, wanted, f"for lengths {sizes}")


grade(check_masked_loss)

# %%
# .. solution::
#
# Multiplying by the mask and then calling ``mean()`` is the usual mistake: it divides
# by the padded size, so the loss shrinks whenever a batch happens to hold one long
# sequence. If you accumulate gradients with this loss, weight each piece by its share
# of the real *positions*, and no longer of the rows.

# %%
# .. exercise:: Less padding
#
# Masked padding does no harm, but the network still spends time on it. Our lengths are
# spread evenly from 5 to 40. Predict the share of padding in random batches of 32, and
# in batches made after sorting the rows by length. Then run the cell.
#
# .. hint:: The longest of 32 random lengths is nearly always close to 40. What is the
#    mean length?


def padding_share(rows):
    loader = DataLoader(rows, batch_size=32, collate_fn=collate)
    masks = [real_positions(padded, lengths).flatten() for padded, lengths, _ in loader]
    return (~torch.cat(masks)).float().mean()


random_share = padding_share(train_set)  # these rows are in random order already
sorted_share = padding_share(sorted(train_set, key=lambda row: len(row[0])))
print(f"random batches:   {random_share:3.0%}")
print(f"sorted by length: {sorted_share:3.0%}")

# %%
# .. solution::
#
# A mean length of about 22 in rows of about 40 wastes {{ random_share:.0% }}. Sorting
# cuts that to {{ sorted_share:.0% }}, and for validation it costs nothing, as long as
# you keep each target with its row. For training, fixed batches in a fixed order would
# lose the benefit of shuffling. The compromise is to group rows of similar length and
# shuffle the groups, which you can pass to a ``DataLoader`` as its ``batch_sampler``.
#
# .. check:: 0.38 < random_share < 0.48 and sorted_share < 0.08
