"""
A language model that we can mark exactly
=========================================

How do you know when a language model has learned its language? For English, nobody
knows the best possible score. So we invent a language for which we do, and build a
transformer that all but reaches that score after a few seconds of training.

.. cover::

The model has {{ parameter_count:, }} parameters, but the design is that of the large
ones: embeddings, positions, a stack of attention blocks, and a loss on the next word.
The best possible loss is {{ entropy:.3f }}, and ours reaches {{ val_loss:.3f }}.

.. check:: abs(val_loss - entropy) < 0.01

:You will learn to: build and train a transformer, judge its loss against the entropy of
   the data, and sample text from it at a chosen temperature
:Read first: :doc:`/lessons/architectures/attention`,
   :doc:`/lessons/architectures/generation` and :doc:`/lessons/training/deep_networks`
:Reading time: 40 minutes
"""

import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from groundup.attention import SelfAttention
from groundup.exercises import expect, grade
from groundup.plotting import BLUE, GREY, INK, ORANGE, use_style
from groundup.training import predict, train_step

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A very small language
# ---------------------
# A **language model** reads some text and gives a probability for each thing that could
# come next. The things are called **tokens**, and the list of all of them is the
# **vocabulary**. Large models use pieces of words. Our tokens are whole words, with a
# marker for the start of a sentence, and the model knows each only by its number in the
# list.

animals = ["fox", "owl", "elk", "hen"]
adjectives = ["old", "shy", "red", "wet"]
verbs = ["sees", "chases", "bites"]
vocabulary = [*animals, *adjectives, *verbs, "the", "so", "flees", ".", "<start>"]
number = {word: index for index, word in enumerate(vocabulary)}


def encode(text):
    return torch.tensor([number[word] for word in ["<start>", *text.split()]])


def decode(tokens):
    return " ".join(vocabulary[token] for token in tokens[1:])


print(len(vocabulary), "tokens")
print("'the old fox' is", encode("the old fox").tolist())

# %%
# Every sentence tells the same story: "the old fox sees the shy owl so the owl flees
# the fox". Two different animals are picked at random, each gets an adjective, and
# there is a verb. Some adjectives and verbs are more common than others. The second
# half of the sentence then follows from the first. We copy one pattern, and overwrite
# the words that vary. ``torch.multinomial`` draws indices with given probabilities.

adjective_chances = torch.tensor([0.5, 0.25, 0.125, 0.125])
verb_chances = torch.tensor([0.7, 0.2, 0.1])
pattern = encode("the old fox sees the old owl so the owl flees the fox .")


def make_sentences(rows):
    tokens = pattern.repeat(rows, 1)  # (rows, 15)
    pair = torch.multinomial(torch.ones(rows, 4), 2)  # two different animals
    tokens[:, [3, 7]] = tokens[:, [13, 10]] = pair
    for place in [2, 6]:  # the adjectives are tokens 4 to 7, and the verbs 8 to 10
        tokens[:, place] = 4 + adjective_chances.multinomial(rows, replacement=True)
    tokens[:, 4] = 8 + verb_chances.multinomial(rows, replacement=True)
    return tokens


val_tokens = make_sentences(3000)
print(*[decode(tokens) for tokens in val_tokens[:4]], sep="\n")

# %%
# To finish a sentence, a model must remember both animals from up to ten words back,
# and which was which.
#
# The best possible score
# -----------------------
# Predicting the next token is classification, with one class for each token, so the
# loss is the cross-entropy of :doc:`/lessons/evaluation/classification`: the mean of
# :math:`-\ln\,p`, where :math:`p` is the probability given to the token that really
# came. With the natural logarithm, its unit is called the **nat**.
#
# Even a model that knew our rules would not score zero, because some words are chosen
# at random. Its loss is the **entropy** of the language, the counterpart of the noise
# floor. A choice with probabilities :math:`p_i` costs :math:`-\sum_i p_i\,\ln\,p_i`,
# which is :math:`\ln\,n` for :math:`n` equal options, and zero for a word that is
# certain.


def cost(chances):
    return -(chances * chances.log()).sum()


floor = torch.zeros(15)  # for each word of a sentence, given the words before it
floor[3], floor[7] = math.log(4), math.log(3)  # any animal, then any other
floor[[2, 6]] = cost(adjective_chances)
floor[4] = cost(verb_chances)
floor = floor[1:]  # <start> is given, not predicted: (14,)
entropy = floor.mean()
print(f"{floor.sum():.3f} nats a sentence")
print(f"{entropy:.3f} nats a token")

# %%
# No honest model can expect to beat {{ entropy:.3f }}. For the other end of the scale
# we want a baseline. A *bigram* model looks only at the previous word, and needs no
# training beyond counting which word follows which.
#
# Here we also make the inputs and targets. They are the same sentences, offset by one,
# so that the target at each position is the token after it.

val_x, val_y = val_tokens[:, :-1], val_tokens[:, 1:]  # (3000, 14) each

counted = make_sentences(5000)
pairs = 16 * counted[:, :-1] + counted[:, 1:]  # one number for each pair of words
counts = pairs.flatten().bincount(minlength=256).reshape(16, 16) + 0.01  # none is 0
bigram = counts / counts.sum(dim=1, keepdim=True)  # (previous word, next word)
bigram_losses = -bigram[val_x, val_y].log().mean(dim=0)  # (14,)

print(f"guessing evenly    {math.log(16):.3f} nats a token")
print(f"the previous word  {bigram_losses.mean():.3f}")
print(f"the entropy        {entropy:.3f}")

# %%
# The gap between the last two is what there is to gain by reading further back.
#
# .. check:: entropy + 0.4 < bigram_losses.mean() < math.log(16) - 1
#
# Build the transformer
# ---------------------
# From tokens to vectors
# ^^^^^^^^^^^^^^^^^^^^^^
# Token numbers are only labels: the elk is not twice the owl. So each token gets a
# vector of parameters, its **embedding**, which training is free to move.
# ``nn.Embedding`` is a table with one such row for each token.

embedding = nn.Embedding(num_embeddings=16, embedding_dim=32)
vectors = embedding(val_x[:3])
print(tuple(val_x[:3].shape), val_x.dtype, "->", tuple(vectors.shape))
print("just rows of the table:", torch.equal(vectors, embedding.weight[val_x[:3]]))

# %%
# Its input must be integers. We will use a second table for the positions 0 to 13, and
# add each token's **position embedding** to its own, since attention is otherwise blind
# to order.
#
# .. check:: torch.equal(vectors, embedding.weight[val_x[:3]]) and vectors.shape == (3, 14, 32)
#
# The block
# ^^^^^^^^^
# A **transformer block** does two things. First, causal self-attention lets each
# position gather what it needs from earlier ones. Then a small two-layer network works
# on each position alone, to make something of what was gathered.
#
# Each part is wrapped in the two aids from :doc:`/lessons/training/deep_networks`
# that let deep networks train: a layer normalization before it, and a residual
# connection around it. So a block never replaces a position's vector. It reads it, and
# adds to it.


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = SelfAttention(width, heads, causal=True)
        self.network = nn.Sequential(
            nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):  # (rows, time, width), in and out
        x = x + self.attention(self.norm1(x))  # positions read from each other
        return x + self.network(self.norm2(x))  # each works alone


# %%
# The whole model
# ^^^^^^^^^^^^^^^
# Since a block keeps the shape, blocks can be stacked to any depth. A **transformer** is
# embeddings, that stack, and a head that turns each position's vector into one logit
# for each token of the vocabulary.


class Transformer(nn.Module):
    def __init__(self, blocks=2, width=32, heads=4):
        super().__init__()
        self.tokens = nn.Embedding(len(vocabulary), width)
        self.positions = nn.Embedding(14, width)
        self.blocks = nn.Sequential(*[Block(width, heads) for _ in range(blocks)])
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, len(vocabulary))

    def forward(self, tokens):  # (rows, time)
        places = torch.arange(tokens.shape[1], device=tokens.device)
        x = self.tokens(tokens) + self.positions(places)  # (rows, time, width)
        return self.head(self.norm(self.blocks(x)))  # (rows, time, vocabulary)


# %%
# The table of positions sets the longest text that the model can read, its **context
# length**. Ours is 14.
#
# Thanks to the causal mask, one pass over a sentence makes 14 predictions at once,
# where the LSTM forecaster made one for each window. ``cross_entropy`` wants the
# classes in the second dimension, so we flatten rows and time into one long list of
# predictions.


def next_token_loss(logits, targets):
    return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


torch.manual_seed(0)
model = Transformer()
parameter_count = sum(parameter.numel() for parameter in model.parameters())
untrained_loss = next_token_loss(predict(model, val_x), val_y)
print(f"{parameter_count:,} parameters")
print(f"untrained loss {untrained_loss:.2f}")

# %%
# That is close to :math:`\ln\,16`, the score for guessing evenly. Check this on any new
# language model: a first loss far from the logarithm of the vocabulary's size points to
# a fault.
#
# .. check:: abs(untrained_loss - math.log(16)) < 0.4
#
# Train it
# --------
# We can make as many sentences as we like, so each step gets 32 new ones. The language
# has only {{ 4 * 3 * len(adjectives) ** 2 * len(verbs) }} different sentences, so the
# model will meet nearly all of them, and validation tests whether it has their
# probabilities right. With real text you would draw batches from its training part, and
# watch for overfitting.
#
# Two settings are customary for transformers, and both go back to
# :doc:`/lessons/training/optimizers`. The schedule warms the learning rate up, so that
# the first, ill-informed steps are small, and then lowers it, so that the probabilities
# settle. (``cycle_momentum=False`` tells it to change nothing else.) And ``betas`` say
# how much Adam's two running averages keep at each step. Lowering the second from its
# usual :math:`0.999` shortens Adam's memory for the size of the gradients.


def train(model, steps=500):
    optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, max_lr=0.01, total_steps=steps, cycle_momentum=False
    )
    losses = []
    for _ in range(steps):
        tokens = make_sentences(32)
        x, y = tokens[:, :-1], tokens[:, 1:]
        losses.append(train_step(model, optimizer, x, y, next_token_loss))
        schedule.step()
    return torch.tensor(losses)


losses = train(model)
val_logits = predict(model, val_x)  # (3000, 14, 16)
val_loss = next_token_loss(val_logits, val_y)
print(f"validation loss {val_loss:.3f}, entropy {entropy:.3f}")

# %%
figure, axes = plt.subplots(figsize=(5.6, 3.2))
axes.semilogx(range(1, len(losses) + 1), losses, color=BLUE, linewidth=1.2)
axes.axhline(bigram_losses.mean(), color=GREY, linestyle=":", linewidth=1.2)
axes.axhline(entropy, color=INK, linestyle="--", linewidth=1)
axes.text(500, bigram_losses.mean() + 0.07, "previous word", color=GREY, ha="right")
axes.text(1, entropy - 0.24, "entropy: the best possible")
axes.text(1.2, 2.5, "transformer", color=BLUE)
axes.set(xlabel="step", ylabel="training loss (nats a token)", ylim=(0, 3.5))
plt.show()

# %%
# .. description:: The loss falls from nearly 3, passes the line for the previous-word
#    baseline within a few tens of steps, and settles on the line for the entropy.
#
# The loss ends on the floor. A single batch may dip below it, by drawing more than its
# share of common words. A validation loss well below it would point to a leak, such as
# a missing mask.
#
# .. check:: abs(val_loss - entropy) < 0.01 and abs(losses[-50:].mean() - entropy) < 0.015 and losses[60] < bigram_losses.mean()
#
# What it has learned
# ^^^^^^^^^^^^^^^^^^^
# An average can hide a lot, and we know the floor for every word. ``reduction="none"``
# keeps the losses apart. This time we put the classes in the second dimension with
# ``.mT``, so that the result still has a column for each word. Each bar below is a mean
# over all the validation sentences, and the first of them lends its words as labels.


def loss_by_word(logits):
    each = nn.functional.cross_entropy(logits.mT, val_y, reduction="none")  # (3000, 14)
    return each.mean(dim=0)


word_losses, place = loss_by_word(val_logits), np.arange(14)
figure, axes = plt.subplots(figsize=(5.6, 4.8))
hollow = {"fill": False, "edgecolor": GREY}
axes.barh(place - 0.2, bigram_losses.numpy(), 0.36, **hollow, label="previous word")
axes.barh(place + 0.2, word_losses.numpy(), 0.36, color=BLUE, label="transformer")
axes.plot(floor, place + 0.2, "D", color=INK, clip_on=False, label="best possible")
axes.set_yticks(place, decode(val_tokens[0]).split())
axes.set(xlabel="mean loss at this place in the sentence (nats)", ylim=(13.7, -0.7))
figure.legend(loc="outside upper left", ncols=3, columnspacing=1, handlelength=1.2)
plt.show()

# %%
# .. description:: Bars of loss for the 14 words of a sentence. The transformer's bars
#    end at the markers for the best possible: they are long for the adjectives, the
#    verb and the first mention of each animal, and zero for everything else. The
#    previous-word baseline has long bars at most of the words, including the second
#    mention of each animal.
#
# The transformer is unsure at the words that are chosen at random, and certain
# everywhere else. The second mention of an animal, which the baseline can only guess
# at, costs it nothing. Its probabilities are the rules of the language, which we can
# read back:
#
# .. check:: (word_losses - floor).abs().max() < 0.06 and word_losses[floor == 0].max() < 0.01
# .. check:: bigram_losses[[9, 12]].min() > math.log(4) and (bigram_losses > 1).sum() > 7


def next_chances(model, text):
    return predict(model, encode(text).unsqueeze(0))[0, -1].softmax(dim=0)  # (16,)


def show_next(model, text):
    chances = next_chances(model, text)
    likely = [f"{vocabulary[i]} {p:.0%}" for i, p in enumerate(chances) if p > 0.03]
    print(text, "...\n   ", "  ".join(likely))


show_next(model, "the")
show_next(model, "the shy elk")
show_next(model, "the shy elk bites the red")
show_next(model, "the shy elk bites the red hen so the")

# %%
# The first two answers are close to the probabilities that we gave the adjectives and
# verbs. In the third, the elk is missing and the other three animals share the
# probability: the model has noticed that no animal meets itself. In the last, it knows
# who was bitten. All of this came from predicting the next word.
#
# .. check:: (next_chances(model, "the")[4:8] - adjective_chances).abs().max() < 0.04 and (next_chances(model, "the shy elk")[8:11] - verb_chances).abs().max() < 0.06
# .. check:: next_chances(model, "the shy elk bites the red")[2] < 0.03 and (next_chances(model, "the shy elk bites the red")[:4] > 0.25).sum() == 3
# .. check:: next_chances(model, "the shy elk bites the red hen so the")[3] > 0.98
#
# Without positions, who bit whom?
# --------------------------------
# What does the position embedding buy? Train two models of one block each. In the
# second, the positions are set to zero and kept there.

ordered, orderless = Transformer(blocks=1), Transformer(blocks=1)
nn.init.zeros_(orderless.positions.weight).requires_grad_(False)

one_block = {}
for name, small in [("with positions", ordered), ("without", orderless)]:
    train(small, steps=300)
    one_block[name] = next_token_loss(predict(small, val_x), val_y)
    print(f"{name}: validation loss {one_block[name]:.3f}")
    show_next(small, "the old elk bites the old hen so the")
    show_next(small, "the old hen bites the old elk so the")

# %%
# Without positions, the model cannot tell who bit whom. It gives the very same answer
# to both openings, because they hold the same words and end on the same one. No amount
# of training could change that.
#
# .. check:: one_block["with positions"] < entropy + 0.035 and one_block["without"] > entropy + math.log(2) / 14
# .. check:: torch.allclose(next_chances(orderless, "the old elk bites the old hen so the"), next_chances(orderless, "the old hen bites the old elk so the"), atol=1e-4)
# .. check:: next_chances(ordered, "the old elk bites the old hen so the")[3] > 0.95 and next_chances(ordered, "the old hen bites the old elk so the")[2] > 0.95
#
# We used one block to make the failure clean. With more, a model can work out some
# order from the causal mask alone, since an early word has seen fewer words than a late
# one.
#
# Let it write
# ------------
# Generating text is the rollout of :doc:`/lessons/architectures/generation`, with
# sampling. There we had to assume a shape for the noise. Here the model hands us the
# whole distribution, so we draw a token from it, append it and ask again.
#
# There is one dial, which we used to calibrate a classifier in
# :doc:`/lessons/evaluation/classification`. Dividing the logits by a **temperature**
# before the softmax makes the favourites more likely when it is below 1, and evens out
# the chances when it is above.


def generate(model, rows, temperature=1.0):
    tokens = encode("").repeat(rows, 1)  # just <start>: (rows, 1)
    for _ in range(14):
        logits = predict(model, tokens)[:, -1]  # only the last position: (rows, 16)
        chances = (logits / temperature).softmax(dim=1)
        tokens = torch.cat([tokens, torch.multinomial(chances, 1)], dim=1)
    return tokens


torch.manual_seed(0)
for temperature in [0.1, 1.0, 3.0]:
    print(f"temperature {temperature}")
    for tokens in generate(model, 3, temperature):
        print("   ", decode(tokens))

# %%
# At a low temperature the sentences are correct and dull: every animal is old, and they
# only ever see each other. At a high one they break the rules. Three sentences are only
# an impression, but our language has rules, so we can check hundreds.


def is_correct(tokens):
    kind = torch.tensor([0] * 4 + [1] * 4 + [2] * 3 + [3, 4, 5, 6, 7])  # of each token
    right_kinds = (kind[tokens] == kind[pattern]).all(dim=1)
    right_animals = (tokens[:, [3, 7]] == tokens[:, [13, 10]]).all(dim=1)
    return right_kinds & right_animals & (tokens[:, 3] != tokens[:, 7])


temperatures = [0.1, 0.3, 0.6, 1.0, 1.5, 2.0, 3.0]
correct, variety = {}, {}
for temperature in temperatures:
    written = generate(model, 200, temperature)
    good = written[is_correct(written)]
    correct[temperature] = len(good) / 200
    variety[temperature] = len({decode(tokens) for tokens in good}) / 200

# %%
figure, axes = plt.subplots(figsize=(5.6, 3.2))
axes.plot(temperatures, [100 * share for share in correct.values()], "o-", color=BLUE)
axes.plot(temperatures, [100 * s for s in variety.values()], "s--", color=ORANGE)
axes.text(0.1, 104, "correct", color=BLUE)
axes.text(0.62, 20, "correct, and\nnot a repeat", color=ORANGE)
axes.set(xlabel="temperature", ylabel="share of 200 sentences (%)", ylim=(-3, 113))
plt.show()

# %%
# .. description:: Against temperature, the share of correct sentences stays near 100%
#    up to 1, then falls to about a tenth at 3. The share that are both correct and not
#    repeats is low in the cold, peaks between 1 and 1.5, and then falls with the other
#    curve.
#
# At a temperature of 1 the model speaks the language as it learned it, and
# {{ correct[1.0]:.0% }} of its sentences are correct. Cooling it trades variety for
# safety. Heating it lifts the tiny probabilities of wrong words, and with 14 chances to
# slip in each sentence, only {{ correct[3.0]:.0% }} survive at 3.
#
# .. check:: is_correct(val_tokens).all() and correct[1.0] > 0.93 and correct[0.1] > 0.99 and correct[3.0] < 0.22
# .. check:: variety[0.1] < 0.1 and variety[1.0] > 0.5 and max(variety, key=variety.get) in (1.0, 1.5)
# .. check:: (next_chances(model, "the").log() / 0.1).softmax(0)[4] > 0.99 and (next_chances(model, "the old fox").log() / 0.1).softmax(0)[8] > 0.99
#
# The same block, built in
# ------------------------
# PyTorch's name for our block is ``nn.TransformerEncoderLayer``. Despite the word
# "encoder", it serves for a language model once it has a causal mask.
# (``nn.TransformerDecoderLayer`` also attends to a second sequence, as in translation.)
# Left to its defaults, it normalizes after each part, expects time first, has dropout,
# and makes its small network 2,048 wide. We change all four, and give it the parts of
# our first block.

ours = model.blocks[0]
theirs = nn.TransformerEncoderLayer(
    32, nhead=4, dim_feedforward=128, dropout=0.0, batch_first=True, norm_first=True
)
theirs.norm1, theirs.norm2 = ours.norm1, ours.norm2
theirs.linear1, theirs.linear2 = ours.network[0], ours.network[2]
theirs.self_attn.in_proj_weight = ours.attention.inward.weight
theirs.self_attn.in_proj_bias = ours.attention.inward.bias
theirs.self_attn.out_proj = ours.attention.outward

x = torch.randn(3, 14, 32)
theirs.eval()
with torch.no_grad():
    their_output = theirs(x, nn.Transformer.generate_square_subsequent_mask(14))
print("the same output:", torch.allclose(predict(ours, x), their_output, atol=1e-4))

# %%
# The mask is an argument of each call, and without it the layer reads ahead. From here
# to a large language model, most of the distance is size: tens of thousands of tokens,
# vectors thousands wide, dozens of blocks, and a great deal of text.
#
# .. check:: torch.allclose(predict(ours, x), their_output, atol=1e-4)
#
# What to remember
# ----------------
# - A language model is a classifier for the next token. Its targets are its inputs,
#   offset by one.
# - A transformer adds token and position embeddings, and passes them through blocks of
#   attention and a small network, each with normalization and a residual connection.
# - The loss starts near the logarithm of the vocabulary's size, and ends at best on the
#   entropy of the text. A loss well below that points to a leak.
# - Generate by sampling one token at a time. A temperature of 1 gives the model's own
#   probabilities; lower is safer and more repetitive.
#
# Exercises
# ---------
# .. exercise:: Score a sentence
#
# Return the logarithm of the probability that a model gives to each whole sentence. It
# is the sum of the log probabilities of its tokens, each given those before it.
# ``<start>`` is not scored.
#
# .. hint:: The logits at position ``t`` are about the token at ``t + 1``. Leave the
#    last token out of the input, or a whole sentence will not fit the context.
#    ``log_softmax`` turns logits into log probabilities. To pick one at each position,
#    use a loop, or ``gather(2, targets.unsqueeze(2))``.


def log_probability(model, tokens):
    """``tokens`` has shape (rows, time) and begins with <start>. Return (rows,)."""
    # <solution>
    log_chances = predict(model, tokens[:, :-1]).log_softmax(dim=2)
    return log_chances.gather(2, tokens[:, 1:].unsqueeze(2)).sum(dim=(1, 2))
    # <wrong>
    # log_chances = predict(model, tokens[:, :-1]).log_softmax(dim=2)
    # return log_chances.gather(2, tokens[:, :-1].unsqueeze(2)).sum(dim=(1, 2))
    # </solution>


# %%
def check_log_probability():
    for network, tokens in [(model, val_tokens[:3]), (orderless, val_tokens[3:5, :6])]:
        expected = torch.zeros(len(tokens))
        for row, sentence in enumerate(tokens):
            for t in range(1, len(sentence)):  # the slow way, a word at a time
                chances = next_chances(network, decode(sentence[:t]))
                expected[row] += chances[sentence[t]].log()
        case = f"for {len(tokens)} rows of {tokens.shape[1]} tokens"
        expect(log_probability(network, tokens), expected, case)


grade(check_log_probability)

# %%
# .. solution::
#
# By our rules, "the old fox sees the old owl so the owl flees the fox ." has a
# probability of
# :math:`0.5 \times \frac{1}{4} \times 0.7 \times 0.5 \times \frac{1}{3}`, or about 1 in
# 69. The model says 1 in
# {{ 1 / log_probability(model, pattern[None]).exp().item():.0f }}.
#
# .. check:: 58 < 1 / log_probability(model, pattern[None]).exp() < 82

# %%
# .. exercise:: Keep only the favourites
#
# *Top-k sampling* guards against rare wrong words by drawing from only the ``k`` most
# likely tokens. Return the probabilities to draw from: zero outside the top ``k``, and
# in their old proportions inside it.
#
# .. hint:: ``logits.topk(k).values[:, -1:]`` is the lowest logit to keep in each row.
#    Hide the rest as a causal mask does.


def top_k_chances(logits, k):
    """``logits`` has shape (rows, vocabulary), and so has the result."""
    # <solution>
    lowest = logits.topk(k).values[:, -1:]
    return logits.masked_fill(logits < lowest, -math.inf).softmax(dim=1)
    # <wrong>
    # lowest = logits.topk(k).values[:, -1:]
    # return logits.masked_fill(logits < lowest, 0).softmax(dim=1)
    # </solution>


# %%
def check_top_k_chances():
    for rows, size, k in [(3, 16, 4), (2, 5, 1), (4, 6, 6)]:
        logits = torch.randn(rows, size)
        rank = logits.argsort(dim=1, descending=True).argsort(dim=1)
        kept = logits.exp() * (rank < k)
        expected = kept / kept.sum(dim=1, keepdim=True)
        expect(top_k_chances(logits, k), expected, f"for the top {k} of {size}")


grade(check_top_k_chances)

# %%
# .. solution::
#
# No one ``k`` suits every word. In our language, a ``k`` of 2 would shut out half of
# the animals where any may come, and still let in a wrong word where only one is right.

# %%
# .. exercise:: Always take the best word
#
# *Greedy* decoding takes the most likely token every time, with no sampling. Predict
# how many different sentences it writes in 100 tries, and which adjectives and verb
# they use.
#
# .. hint:: Where would a difference between two tries come from?

greedy = encode("").repeat(100, 1)
for _ in range(14):
    favourite = predict(model, greedy)[:, -1].argmax(dim=1, keepdim=True)
    greedy = torch.cat([greedy, favourite], dim=1)
print(*{decode(tokens) for tokens in greedy}, sep="\n")

# %%
# .. solution::
#
# Just one, with the commonest adjective and verb. The animals are all but tied, so
# accidents of training pick them. This is the limit as the temperature goes to zero,
# and the counterpart of the swing in :doc:`/lessons/architectures/generation` that died
# away when we fed back its best guess.
#
# .. check:: len(greedy.unique(dim=0)) == 1 and is_correct(greedy).all() and greedy[0, [2, 4, 6]].tolist() == [4, 8, 4]
