"""
Attention is a lookup that can be learned
=========================================

Hand a network a table that it has never seen, and ask for the number beside one of the
names. How can it learn where to look? Three lines of tensor code are enough, and they
are the three lines at the centre of every transformer.

.. cover::

An LSTM must squeeze all that it reads into one hidden state, before it knows what will
be asked. Attention keeps everything, and looks back when the question comes. We build
it piece by piece, see what goes wrong when a piece is left out, and check the result
against PyTorch's own.

:You will learn to: compute attention from queries, keys and values, read its weights,
   and use scaling, a causal mask and several heads
:Read first: :doc:`/lessons/architectures/sine_lstm` and
   :doc:`/lessons/evaluation/classification`
:Reading time: 35 minutes
"""

import math

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from groundup.exercises import expect, grade, without
from groundup.metrics import mean_squared_error
from groundup.plotting import BLUE, GREY, ORANGE, use_style
from groundup.training import predict, train_step

# sphinx_gallery_thumbnail_number = 1
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A dictionary with a gradient
# ----------------------------
# A Python dictionary holds **keys** and **values**. You bring a **query**, it finds the
# key that matches, and you get that key's value. A network cannot learn to use one,
# because a match is all or nothing: nudge the query, and there is no slope to follow.
#
# **Attention** is the soft version. Queries and keys are vectors, and it takes three
# steps:
#
# 1. Score every key by its *dot product* with the query: multiply the two, component by
#    component, and add up. It is large when they point the same way.
# 2. Turn the scores into positive shares that sum to 1, with the softmax of
#    :doc:`/lessons/evaluation/classification`. These are the **attention weights**.
# 3. Return the average of the values, using those weights.
#
# Try it with three keys that point east, north and west, and hold the values 10, 20 and
# 40. One ``@`` makes all the dot products, for four queries at once.

keys = torch.tensor([[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0]])  # east, north, west
values = torch.tensor([[10.0], [20.0], [40.0]])  # (3, 1)
queries = torch.tensor([[0.0, 8.0], [0.0, 1.0], [8.0, 8.0], [0.0, 0.0]])  # (4, 2)

scores = queries @ keys.T / math.sqrt(2)  # (4, 3): each query against each key
weights = scores.softmax(dim=-1)  # (4, 3): each row sums to 1
answers = weights @ values  # (4, 1)

print("query       east north  west  answer")
for query, row, answer in zip(queries, weights, answers, strict=True):
    shares = "  ".join(f"{share:.2f}" for share in row)
    print(f"{query.tolist()}  {shares}    {answer.item():.1f}")

# %%
# The first query points firmly north, and gets north's value, as from a dictionary. The
# second points the same way but is short, so its weights are spread out. The third lies
# between east and north and gets their mean. The last prefers nothing, and averages the
# whole table. Every answer changes smoothly with the query and the keys, so autograd
# can say how to improve them.
#
# .. check:: weights[0, 1] > 0.99 and 0.4 < weights[1, 1] < 0.6 and abs(answers[2] - 15) < 0.01
# .. check:: torch.allclose(weights[3], torch.tensor(1 / 3))
#
# We also divided the scores by the square root of the keys' *width*, the number of
# components :math:`d` in each. A later section shows why. With that, the recipe is
# **scaled dot-product attention**, and PyTorch has it built in. With the queries, keys
# and values as the rows of :math:`Q`, :math:`K` and :math:`V`, it reads
#
# .. math:: \text{attention}(Q, K, V) = \text{softmax}\!\left(\frac{Q K^\top}{\sqrt{d}}\right) V.

built_in = scaled_dot_product_attention(queries, keys, values)
print("the same as PyTorch's:", torch.allclose(answers, built_in))

# %%
# .. check:: torch.allclose(answers, built_in)
#
# Learn to look things up
# -----------------------
# Now let a model find its own queries and keys. There are twelve names, A to L, which
# we store as the numbers 0 to 11. Each row of data is a fresh table: six of the names
# in a random order, with a random reading beside each. The questions are the same six
# names, shuffled again. Nothing can be memorized, because D has a new place and a new
# reading every time. (Sorting random numbers with ``argsort`` gives each row a shuffle
# of its own.)


def make_tables(rows, entries=6):
    names = torch.rand(rows, 12).argsort(dim=1)[:, :entries]  # (rows, entries)
    readings = torch.randn(rows, entries, 1)
    order = torch.rand(rows, entries).argsort(dim=1)  # where each answer is
    row = torch.arange(rows).unsqueeze(1)  # so that each row uses its own order
    asked, answers = names[row, order], readings[row, order]
    return asked, names, readings, answers


val_asked, val_names, val_readings, val_answers = make_tables(100)
letters = "ABCDEFGHIJKL"
for name, reading in zip(val_names[0], val_readings[0, :, 0], strict=True):
    print(f"{letters[name]} {reading:+.2f}")
print(f"asked {letters[val_asked[0, 0]]}, the answer is {val_answers[0, 0, 0]:+.2f}")

# %%
# The model has one query vector and one key vector for each name. They start as
# unrelated random numbers, so it does not even know that the D in a question is the D
# in the table. The readings serve as the values. ``.mT`` swaps the last two dimensions,
# and ``@`` treats any dimensions before those as a batch.


class Lookup(nn.Module):
    def __init__(self, width, scaled=True):
        super().__init__()
        self.queries = nn.Parameter(torch.randn(12, width))  # a row for each name
        self.keys = nn.Parameter(torch.randn(12, width))
        self.divisor = math.sqrt(width) if scaled else 1

    def weights(self, asked, names):
        queries, keys = self.queries[asked], self.keys[names]  # (rows, 6, width)
        return (queries @ keys.mT / self.divisor).softmax(dim=-1)  # (rows, 6, 6)

    def forward(self, asked, names, readings):
        return self.weights(asked, names) @ readings  # (rows, 6, 1)


# %%
# We train on new tables at every step. The loss sees only the answers, and never says
# where to look. Along the way we keep the weights for the first validation table.


def train_lookup(model, steps=200):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.03)
    errors, pictures = [], []
    for _ in range(steps):
        model.eval()
        with torch.no_grad():
            guesses = model(val_asked, val_names, val_readings)
            errors.append(mean_squared_error(guesses, val_answers))
            pictures.append(model.weights(val_asked[0], val_names[0]))
        model.train()
        *question, answers = make_tables(32)
        optimizer.zero_grad()
        mean_squared_error(model(*question), answers).backward()
        optimizer.step()
    return torch.stack(errors), pictures


# %%
# The baseline ignores the question and answers with the mean of the table, which is the
# best that can be done without looking anything up.

lookup = Lookup(width=16)
errors, pictures = train_lookup(lookup)
table_means = val_readings.mean(dim=1, keepdim=True).expand_as(val_answers)
baseline = mean_squared_error(table_means, val_answers)

print(f"mean of the table: MSE {baseline:.4f}")
print(f"before training:   MSE {errors[0]:.4f}")
print(f"after training:    MSE {errors[-1]:.4f}")

# %%
# The error ends {{ baseline / errors[-1]:,.0f }} times below the baseline. And unlike
# most networks, this one can show us how it got its answer.
#
# .. check:: errors[-1] < baseline / 200 and errors[0] > 0.9 * baseline


def draw_weights(grids, what="position", rows=None, columns=None):
    """Draw two grids of weights, given as a dictionary from title to grid."""
    figure, panels = plt.subplots(1, 2, figsize=(5.6, 2.9))
    for axes, (title, weights) in zip(panels, grids.items(), strict=True):
        image = axes.imshow(weights.numpy(), cmap="Blues", vmin=0, vmax=1)
        axes.set_yticks(range(weights.shape[0]), rows)
        axes.set_xticks(range(weights.shape[1]), columns)
        axes.set_title(title)
    panels[0].set(ylabel=f"{what} that asks")
    figure.supxlabel(f"{what} that is read", fontsize=11)
    figure.colorbar(image, ax=panels, label="attention weight", shrink=0.8)
    plt.show()


def show_lookup(steps):
    print(f"{steps} steps: validation MSE {errors[steps]:.4f}")
    columns = [letters[name] for name in val_names[0]]
    rows = [letters[name] for name in val_asked[0]]
    grids = {"untrained": pictures[0], f"{steps} steps": pictures[steps]}
    draw_weights(grids, "name", rows, columns)


show_lookup(100)

# %%
# .. description:: Two grids of attention weights, with a row for each question and a
#    column for each entry of one table. Untrained, the weights are scattered. As
#    training goes on, each row gathers into one dark square, in the column with the
#    same name as the row.
# .. slider:: show_lookup
#    :over: [0, 5, 10, 15, 20, 25, 30, 40, 50, 70, 100]
#    :label: Training steps
#
# Each row of a grid is one question, and each column is one entry of the table. After
# training, each question puts nearly all its weight on the entry with its own name,
# wherever that entry happens to be.
#
# .. check:: (pictures[100][val_asked[0].unsqueeze(1) == val_names[0]] > 0.85).all()
# .. check:: pictures[0][val_asked[0].unsqueeze(1) == val_names[0]].mean() < 0.4
#
# No parameter belongs to a place in the table. So the model should cope with a table
# twice as long as any that it trained on, and should not care if we turn one upside
# down.

asked, names, readings, wanted = make_tables(500, entries=12)
lookup.eval()
with torch.no_grad():
    upright = lookup(asked, names, readings)
    upside_down = lookup(asked, names.flip(1), readings.flip(1))
print(f"twelve entries: MSE {mean_squared_error(upright, wanted):.4f}")
print("same answers upside down:", torch.allclose(upright, upside_down, atol=1e-5))

# %%
# Both hold. **Attention is blind to order**: it treats its keys as a set. That suits a
# table. For a sentence or a time series, we will have to tell it where each item
# stands.
#
# .. check:: mean_squared_error(upright, wanted) < 0.02 and torch.allclose(upright, upside_down, atol=1e-5)
#
# Why divide by the square root?
# ------------------------------
# A dot product of width :math:`d` adds up :math:`d` products. If the components are
# independent with a variance of 1, the sum has a variance of :math:`d`, so the scores
# spread as :math:`\sqrt{d}`. See what that does to the softmax of an untrained model.

print("       spread of    largest weight")
print("width     scores  unscaled  scaled")
spread, sharpness = {}, {}
for width in [4, 16, 64, 256]:
    scores = (torch.randn(500, 1, width) @ torch.randn(500, width, 6))[:, 0]  # (500, 6)
    raw = scores.softmax(dim=-1).amax(dim=-1).mean()
    tamed = (scores / math.sqrt(width)).softmax(dim=-1).amax(dim=-1).mean()
    spread[width], sharpness[width] = scores.std(), (raw, tamed)
    print(f"{width:5} {spread[width]:10.1f} {raw:9.2f} {tamed:7.2f}")

# %%
# Without scaling, a wide model starts out sure of itself, with
# {{ sharpness[256][0]:.0% }} of its weight on one key chosen by chance. A softmax in
# that state is as flat as the far end of a tanh, and passes almost no gradient to the
# keys that it ignores. With scaling, the weights start equally soft at every width.
# Train both at width 256:
#
# .. check:: all(abs(spread[d] / math.sqrt(d) - 1) < 0.1 and 0.35 < sharpness[d][1] < 0.5 for d in spread)
# .. check:: sharpness[256][0] > 0.9

scaled_errors, _ = train_lookup(Lookup(width=256))
unscaled_errors, _ = train_lookup(Lookup(width=256, scaled=False))
print(f"scaled:     final MSE {scaled_errors[-1]:.1e}")
print(f"not scaled: final MSE {unscaled_errors[-1]:.1e}")

figure, axes = plt.subplots(figsize=(5.6, 3.2))
axes.semilogy(scaled_errors, color=BLUE)
axes.semilogy(unscaled_errors, color=ORANGE)
axes.axhline(baseline, color=GREY, linestyle="--", linewidth=1)
axes.text(200, 1.4 * baseline, "mean of the table", color=GREY, ha="right")
axes.text(200, unscaled_errors[-1] / 4, "not scaled", color=ORANGE, ha="right")
axes.text(200, 2.5 * scaled_errors[-1], "divided by √width", color=BLUE, ha="right")
axes.set(xlabel="step", ylabel="validation MSE")
plt.show()

# %%
# .. description:: Validation error over 200 steps at width 256. With scaling it drops
#    by several powers of ten within the first few dozen steps. Without, it creeps down
#    and stays within one power of ten of the baseline.
#
# The two models can represent exactly the same lookups. But the unscaled one is
# confidently wrong about some names, and gets almost no signal that would change its
# mind.
#
# .. check:: unscaled_errors[-1] > baseline / 10 and scaled_errors[-1] < 1e-3 and scaled_errors[50] < 0.01
#
# A sequence that reads itself
# ----------------------------
# In **self-attention** there is no separate table. Each position of a sequence holds a
# vector, and linear layers make a query, a key and a value from it: what this position
# is looking for, how others can find it, and what it will tell them. Every position
# then looks up all the positions, at once and without a loop over time.
#
# Here is the layer that :doc:`/lessons/architectures/transformer` will use. One linear
# layer, ``inward``, makes all three vectors. The lookup is the one that you know, and a
# second linear layer, ``outward``, mixes what it found. There are two options,
# ``causal`` and ``heads``. Each gets a section of its own below.

from groundup.attention import SelfAttention, attention_weights

layer = SelfAttention(width=16, heads=1, causal=False)
print(tuple(layer(torch.randn(3, 8, 16)).shape))  # (rows, time, width), in and out

# %%
# To try it on a series of eight numbers, we widen each number to a vector of 16.
# Because attention is blind to order, we also add a learned vector that marks each
# position. A linear layer turns the result into one output at *every* position.
# Training draws new series at each step, as before.


class Reader(nn.Module):
    def __init__(self, heads, causal):
        super().__init__()
        self.widen, self.narrow = nn.Linear(1, 16), nn.Linear(16, 1)
        self.positions = nn.Parameter(torch.randn(8, 16))
        self.attention = SelfAttention(16, heads, causal)

    def forward(self, series):  # (rows, 8, 1) -> (rows, 8, 1)
        return self.narrow(self.attention(self.widen(series) + self.positions))


# %%
# So that we can draw what a trained reader does, we also return its attention weights,
# averaged over 1,000 validation rows.


def train_reader(make_rows, heads, causal, steps=300):
    """Return the model, its validation MSE and each head's mean weights."""
    model = Reader(heads, causal)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(steps):
        train_step(model, optimizer, *make_rows(64))
    x, y = make_rows(1000)
    mse = mean_squared_error(predict(model, x), y)
    with torch.no_grad():
        queries, keys, _ = model.attention.project(model.widen(x) + model.positions)
        return model, mse, attention_weights(queries, keys, causal).mean(dim=0)


# %%
# The mask: no reading ahead
# ^^^^^^^^^^^^^^^^^^^^^^^^^^
# Ask each position to predict the next value, in a series of pure noise with a variance
# of 1. That cannot be done, so no forecast can expect an MSE below 1. We train one
# reader that may look anywhere, and one with ``causal=True``, which may not look ahead.


def next_values(rows):
    series = torch.randn(rows, 9, 1)
    return series[:, :-1], series[:, 1:]  # targets: the inputs, moved along by one


cheat, cheat_mse, cheat_weights = train_reader(next_values, heads=1, causal=False)
honest, honest_mse, honest_weights = train_reader(next_values, heads=1, causal=True)
print(f"no mask:     validation MSE {cheat_mse:.2f}")
print(f"causal mask: validation MSE {honest_mse:.2f}")
draw_weights({"no mask": cheat_weights[0], "causal mask": honest_weights[0]})

# %%
# .. description:: Two eight by eight grids of weights. With no mask, a dark stripe runs
#    one square to the right of the diagonal: each position reads the next. With the
#    causal mask, everything to the right of the diagonal is empty.
#
# The first model has done the impossible, on rows that it never saw, and the stripe
# shows how. Position 3 reads position 4, which holds its target. Only the last position
# has nowhere to copy from, which is why the MSE is near 1/8. Validation rows do not
# catch this leak, because the answer is inside each row. You would find out only when
# you asked for a real forecast.
#
# .. check:: 0.09 < cheat_mse < 0.2 and cheat_weights[0].diagonal(1).min() > 0.8
#
# The **causal mask** prevents it. Look back at ``attention_weights``: it sets the score
# of every later position to minus infinity *before* the softmax, so those weights are
# exactly zero and the rest still sum to 1. (``triu`` keeps the triangle above the
# diagonal, where the later positions lie.) The masked model scores about 1, as it must.
#
# .. check:: 0.93 < honest_mse < 1.1 and (honest_weights[0].triu(1) == 0).all()
#
# On real data you won't know what score is too good to be true, so test directly.
# Change the last input, and no earlier output should move.

series = torch.randn(100, 8, 1)
altered = series.clone()
altered[:, -1] += 1
moved = {}
print("largest move of an earlier output")
for name, model in [("no mask", cheat), ("causal mask", honest)]:
    moved[name] = (predict(model, altered) - predict(model, series))[:, :-1].abs().max()
    print(f"{name:12} {moved[name]:.2f}")

# %%
# The test finds the leak without needing any targets, or any idea of a good score.
#
# .. check:: moved["no mask"] > 0.5 and moved["causal mask"] < 1e-6
#
# Heads: several lookups at once
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# Now ask each position for the *change* since the one before, :math:`x_t - x_{t-1}`.
# That needs two values, kept apart so that one can be subtracted. A single lookup
# returns one average, with positive weights.
#
# **Multi-head attention** cuts the queries, keys and values into slices, and runs a
# separate lookup, an **attention head**, on each. (The word is unrelated to the head at
# the end of a network.) Two heads of width 8 have the same number of parameters as one
# of width 16. In ``SelfAttention``, ``unflatten`` does the cutting, and ``transpose``
# moves the heads next to the rows, where ``@`` treats them as part of the batch.


def changes(rows):
    series = torch.randn(rows, 8, 1)
    return series, series.diff(dim=1, prepend=series[:, :1])  # 0 at the first position


torch.manual_seed(0)
_, one_mse, _ = train_reader(changes, heads=1, causal=True, steps=500)
two_heads, two_mse, two_weights = train_reader(changes, heads=2, causal=True, steps=500)
print(f"one head:  validation MSE {one_mse:.4f}")
print(f"two heads: validation MSE {two_mse:.4f}")
draw_weights({"first head": two_weights[0], "second head": two_weights[1]})

# %%
# .. description:: The weights of two heads. One is dark along the diagonal, where each
#    position reads itself. The other is dark one square to the left, where each reads
#    the position before.
#
# Two heads solve what one could not. They have shared out the work without being told
# to: one fetches :math:`x_t`, the other fetches :math:`x_{t-1}`, and the layer's last
# ``nn.Linear`` subtracts. Some random starts divide the job less neatly or stall part
# of the way, and heads in larger models are seldom this tidy. Read such pictures with
# care: a large weight shows only where a head looked, not whether what it found was
# used.
#
# .. check:: two_mse < 0.02 and one_mse > 10 * two_mse
# .. check:: two_weights.diagonal(0, 1, 2).mean(dim=1).max() > 0.8 and two_weights.diagonal(-1, 1, 2).mean(dim=1).max() > 0.8
#
# The same thing, built in
# ------------------------
# ``nn.MultiheadAttention`` is this layer. To prove it, we copy our trained parameters
# into one. It takes the sources of its queries, keys and values as three arguments, so
# self-attention passes the same tensor three times. Like the LSTM, it needs
# ``batch_first=True``.

ours = two_heads.attention
theirs = nn.MultiheadAttention(embed_dim=16, num_heads=2, batch_first=True)
theirs.load_state_dict(
    {
        "in_proj_weight": ours.inward.weight,
        "in_proj_bias": ours.inward.bias,
        "out_proj.weight": ours.outward.weight,
        "out_proj.bias": ours.outward.bias,
    }
)
x = torch.randn(3, 8, 16)
future = torch.ones(8, 8, dtype=torch.bool).triu(diagonal=1)  # True above the diagonal
theirs.eval()
with torch.no_grad():
    their_output, _ = theirs(x, x, x, attn_mask=future)
print("the same output:", torch.allclose(predict(ours, x), their_output, atol=1e-4))

# %%
# .. check:: torch.allclose(predict(ours, x), their_output, atol=1e-4)
#
# In your own models, use the built-in versions. The weights form a table of time × time
# numbers for every head, so doubling a sequence's length quadruples the work. The
# function ``scaled_dot_product_attention`` does the same arithmetic, but can often do
# it without storing that table.
#
# .. warning:: The two built-ins read a Boolean mask in opposite ways. In
#    ``nn.MultiheadAttention``, ``True`` means *may not look*. In
#    ``torch.nn.functional.scaled_dot_product_attention``, ``True`` means *may look*,
#    and ``is_causal=True`` makes the causal mask for you.
#
# .. check:: torch.allclose(scaled_dot_product_attention(x, x, x, attn_mask=~future), scaled_dot_product_attention(x, x, x, is_causal=True), atol=1e-5)
#
# What to remember
# ----------------
# - Attention scores each key against a query, takes a softmax over the keys, and
#   averages the values.
# - Dividing the scores by the square root of the width keeps the softmax soft enough to
#   learn.
# - Attention is blind to order, unless you add something that marks each position.
# - A model that predicts what comes next needs a causal mask. Test it by changing the
#   future.
# - Each head makes one lookup. Use several to fetch several things.
#
# Exercises
# ---------
# .. exercise:: Repair the attention
#
# This function runs, and returns the right shape. It has two faults. Find and mend
# them.
#
# .. hint:: Which dimension of the weights should sum to 1? And what is the width?


def attend(queries, keys, values):
    """Shapes: (rows, asked, width), (rows, entries, width), (rows, entries, any)."""
    # <solution>
    scores = queries @ keys.mT / math.sqrt(keys.shape[-1])
    return scores.softmax(dim=-1) @ values
    # <starter>
    # scores = queries @ keys.mT / math.sqrt(keys.shape[1])
    # return scores.softmax(dim=1) @ values
    # <wrong>
    # scores = queries @ keys.mT / math.sqrt(keys.shape[1])
    # return scores.softmax(dim=-1) @ values
    # </solution>


# %%
def check_attend():
    for asked, entries, width in [(4, 4, 4), (3, 5, 16), (1, 7, 2)]:
        q, k = torch.randn(2, asked, width), torch.randn(2, entries, width)
        v = torch.randn(2, entries, 3)
        case = f"for {entries} keys of width {width} (is the scale right?)"
        with without(scaled_dot_product_attention):
            sums = attend(q, k, torch.ones_like(v))
        ones = "for values that are all 1 (do each query's weights sum to 1?)"
        expect(sums, torch.ones(2, asked, 3), ones)
        expect(attend(q, k, v), scaled_dot_product_attention(q, k, v), case)


grade(check_attend)

# %%
# .. solution::
#
# The softmax ran over the queries, and the scale used the number of entries for the
# width. Counting dimensions from the end avoids both, and keeps working when a
# dimension for heads is added in front. Notice that the second fault is invisible when
# all the sizes are equal: test with sizes that all differ.

# %%
# .. exercise:: Ignore the padding
#
# Tables of different lengths share a batch by being padded, as in
# :doc:`/lessons/training/batches`. Return attention weights that give the padding
# nothing. ``lengths[i]`` is the number of real entries in row ``i``; they come first,
# and there is at least one.
#
# .. hint:: Compare ``torch.arange(entries)`` with ``lengths.reshape(-1, 1, 1)``, and
#    use ``masked_fill`` before the softmax.


def padded_weights(scores, lengths):
    """``scores`` has shape (rows, asked, entries) and ``lengths`` (rows,)."""
    # <solution>
    padding = torch.arange(scores.shape[-1]) >= lengths.reshape(-1, 1, 1)
    return scores.masked_fill(padding, -math.inf).softmax(dim=-1)
    # <wrong>
    # padding = torch.arange(scores.shape[-1]) >= lengths.reshape(-1, 1, 1)
    # return scores.masked_fill(padding, 0).softmax(dim=-1)
    # </solution>


# %%
def check_padded_weights():
    for lengths, entries in [([5, 2, 1], 5), ([3, 4], 6)]:
        scores = torch.randn(len(lengths), 4, entries)
        expected = torch.zeros_like(scores)
        for row, length in enumerate(lengths):  # each row alone, without its padding
            expected[row, :, :length] = scores[row, :, :length].softmax(dim=-1)
        result = padded_weights(scores, torch.tensor(lengths))
        expect(result, expected, f"for lengths {lengths}")


grade(check_padded_weights)

# %%
# .. solution::
#
# A score of zero is an ordinary score, and would still earn a share. Only minus
# infinity earns none. Had a row no real entries at all, this softmax would be 0/0 and
# give ``nan``.

# %%
# .. exercise:: Ask for a name that is not there
#
# The table holds A to F, with readings 1 to 6. Predict what the trained lookup says
# when asked for C, and for each of the missing names G to L. Could it answer 0, for
# "not found"?
#
# .. hint:: What do the weights sum to?

with torch.no_grad():
    one_to_six = torch.arange(1.0, 7).unsqueeze(1)
    replies = lookup(torch.arange(12), torch.arange(6), one_to_six)
print("present   missing")
said = [f"{letters[name]} {replies[name, 0]:.1f}" for name in range(12)]
for present, missing in zip(said[:6], said[6:], strict=True):
    print(f"{present:9} {missing}")

# %%
# .. solution::
#
# C gets its reading. The missing names get plausible numbers between 1 and 6, because
# the weights must sum to 1 however poor the best match is. To be able to say "not
# found", a model needs somewhere to put its attention, such as a spare entry in every
# table, and training rows that use it.
#
# .. check:: abs(replies[2, 0] - 3) < 0.2 and 1 < replies[6:].min() and replies[6:].max() < 6
