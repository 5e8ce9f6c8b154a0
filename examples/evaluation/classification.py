"""
Probabilities first, decisions second
=====================================

Is this machine healthy, or about to fail? A network that sorts rows into classes really
estimates probabilities, and what you do about them is a separate choice. Keep the two apart
and you can check both. Mix them up and a model can be 96% accurate and useless.

.. cover::

Our machines are simulated, so we know the true probability of every class at every point, and
the lowest error rate that any method could reach. That is {{ bayes_error:.1% }}. A small network
gets {{ network_error:.1% }}.

:You will learn to: train a classifier on logits with cross-entropy, read a confusion matrix,
   set a threshold for a rare class, and test whether "90% sure" means what it says
:Read first: :doc:`/lessons/evaluation/regularization`
:Reading time: 35 minutes
"""

import textwrap

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade, without
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, PURPLE, use_style
from groundup.scaling import Standardizer
from groundup.training import fit, predict

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# Three kinds of bearing
# ----------------------
# A bearing in a motor is healthy, or dry, or worn. Finding out means taking the motor
# apart, so we would like to tell from two readings: its temperature and its vibration.
# Dry bearings tend to run hot, and worn ones tend to shake. Predicting a category like
# this is **classification**. The categories are the **classes**, and the right answer
# for a row is its **label**, stored as a whole number counted from 0.
#
# To simulate a bearing, ``torch.multinomial`` draws its class, with the given chances,
# and we scatter its readings about that class's centre.

names = ["healthy", "dry", "worn"]
centres = torch.tensor([[50.0, 4.0], [60.0, 4.4], [52.5, 5.8]])  # °C and mm/s
spreads = torch.tensor([[3.5, 0.55], [5.0, 1.1], [6.5, 0.5]])  # standard deviations
equal = torch.ones(3) / 3  # each class's share of the bearings


def inspect(rows, shares):
    labels = torch.multinomial(shares, rows, replacement=True)  # (rows,), int64
    return centres[labels] + spreads[labels] * torch.randn(rows, 2), labels


train_x, train_y = inspect(1500, equal)
fresh_x, fresh_y = inspect(20_000, equal)  # for scoring only
print("inputs:", tuple(train_x.shape), train_x.dtype)
print("labels:", tuple(train_y.shape), train_y.dtype)
print("the first labels:", *train_y[:8].tolist())

# %%
# Notice that the labels are *not* a column, and not floats. Here are the first 450
# rows.


def draw_bearings(axes):
    x, y = train_x[:450], train_y[:450]
    styles = [("o", GREY, 36, 3.1), ("^", ORANGE, 69, 2), ("x", PURPLE, 37, 7.3)]
    for label, (marker, colour, left, bottom) in enumerate(styles):
        axes.plot(*x[y == label].T, marker, color=colour, alpha=0.8)
        axes.text(left, bottom, names[label], color=colour, weight="bold")
    axes.set(xlim=(35, 75), ylim=(1.5, 8))
    axes.set(xlabel="temperature (°C)", ylabel="vibration (mm/s)")


figure, axes = plt.subplots()
draw_bearings(axes)
plt.show()

# %%
# .. description:: Vibration against temperature for three clouds of bearings. Healthy
#    ones are cool and quiet, dry ones hot, and worn ones vibrate most. The clouds
#    overlap in the middle.
#
# The best that anyone could do
# -----------------------------
# The clouds overlap, so some readings could have come from any class, and the honest
# answer there is three probabilities. Bayes' rule gives them: multiply each class's
# share by its *density*, which says how thick its cloud is at that point, and divide by
# the total. A bearing's density is that of its temperature times that of its
# vibration. ``log_prob`` gives their logarithms, so we add the two and take ``exp``.


def true_probabilities(x, shares):
    clouds = torch.distributions.Normal(centres, spreads)
    density = clouds.log_prob(x.unsqueeze(1)).sum(dim=2).exp()  # (rows, 3)
    weight = shares * density
    return weight / weight.sum(dim=1, keepdim=True)


def error_rate(scores, labels):  # scores: (rows, classes); the highest is the answer
    return (scores.argmax(dim=1) != labels).float().mean()


fresh_truth = true_probabilities(fresh_x, equal)
bayes_error = error_rate(fresh_truth, fresh_y)
print(f"error rate at best: {bayes_error:.1%}")

# %%
# This is the **Bayes error**, the noise floor of classification. Only a better sensor
# can lower it. The share of *right* answers is called the **accuracy**, and here no
# method can expect more than {{ 1 - bayes_error:.1% }}.
#
# .. check:: abs(bayes_error - (1 - fresh_truth.amax(dim=1)).mean()) < 0.01
#
# From three numbers to a loss
# ----------------------------
# A network's last layer gives unbounded numbers. We let it give one for each class, and
# call them **logits**. The **softmax** turns logits :math:`z` into probabilities, by
# making them positive and then making them add up to 1:
#
# .. math:: p_k = \frac{e^{z_k}}{\sum_j e^{z_j}}.
#
# The error rate will not do as a loss, because a small change in the weights almost
# never changes it, and so its gradient is zero. We use the **cross-entropy**: the mean
# of :math:`-\ln p`, where :math:`p` is the probability given to the right class. Here
# are three bearings that get the same logits and have different labels.

logits = torch.tensor([[3.0, 1.0, -2.0]]).repeat(3, 1)  # (3 rows, 3 classes)
labels = torch.tensor([0, 1, 2])

p = logits.exp() / logits.exp().sum(dim=1, keepdim=True)
by_hand = -p[torch.arange(3), labels].log()  # from each row, its label's column
built_in = nn.functional.cross_entropy(logits, labels, reduction="none")  # no mean
print("label        p  loss by hand  PyTorch's")
for row, name in enumerate(names):
    print(f"{name:7}{p[row, row]:7.3f}{by_hand[row]:14.3f}{built_in[row]:11.3f}")

# %%
# Being confident and right costs little. Being confident and wrong costs a lot, without
# limit. The way to pay least on average is to state the true probabilities, which is
# why training on this loss gives us probabilities and not only answers.
#
# .. check:: torch.allclose(by_hand, built_in) and by_hand[0] < 0.2 and by_hand[2] > 5
#
# Note what went into ``nn.functional.cross_entropy``: logits, not probabilities. It
# applies the softmax itself, in a form that cannot overflow. It is also strict about
# labels, and those read from a file usually arrive as floats.

for mistake in [labels.float(), labels + 1]:
    try:
        nn.functional.cross_entropy(logits, mistake)
    except (RuntimeError, IndexError, ValueError) as error:
        print(f"labels {mistake.tolist()}:")
        print(textwrap.fill(str(error), 40))

# %%
# *Long* means ``int64``. Convert with ``.long()``, and count the classes from 0.
#
# Train it
# --------
# Compared with fitting a curve, just two things change: one output for each class, and
# the loss. ``nn.CrossEntropyLoss`` is the same function as a module. The inputs are
# standardized by the first layer, and labels are never standardized.


def train_classifier(x, y, loss_function, outputs=3, units=16, steps=200):
    torch.manual_seed(1)
    network = nn.Sequential(
        Standardizer(x), nn.Linear(2, units), nn.Tanh(), nn.Linear(units, outputs)
    )
    return network, fit(network, x, y, steps, 0.02, loss_function)


network, losses = train_classifier(train_x, train_y, nn.CrossEntropyLoss())
fresh_p = predict(network, fresh_x).softmax(dim=1)  # (20000, 3); each row adds up to 1
network_error = error_rate(fresh_p, fresh_y)
gap = (fresh_p - fresh_truth).abs().mean()

print(f"first loss {losses[0]:.2f}, last loss {losses[-1]:.2f}")
print(f"error rate {network_error:.1%}; Bayes error {bayes_error:.1%}")
print(f"mean error in a probability: {gap:.3f}")

# %%
# An untrained network gives each class about a third, so the first loss should be near
# :math:`\ln 3 \approx 1.10`. That is a quick test of any new classifier. The last loss
# is far from zero, and should be, since the classes overlap. The network has seen only
# labels, never a probability, and yet its probabilities are typically within
# {{ gap:.2f }} of the true ones.
#
# .. check:: abs(losses[0] - 1.0986) < 0.3 and 0.3 < losses[-1] < 0.5
# .. check:: bayes_error - 0.003 < network_error < bayes_error + 0.012 and gap < 0.035
#
# A line along which the likeliest class changes is a **decision boundary**. Let's draw
# the network's over the true ones, by asking about every point of a fine grid.

across, up = torch.linspace(35, 75, 161), torch.linspace(1.5, 8, 131)
points = torch.cartesian_prod(across, up)  # (161 * 131, 2)


def draw_boundaries(axes, p, name, colour, style):
    healthy, dry, worn = p.reshape(161, 131, 3).permute(2, 1, 0)  # (131, 161) each
    healthy_lead = healthy - torch.maximum(dry, worn)
    dry_lead = torch.where(healthy_lead < 0, dry - worn, torch.nan)
    for lead in (healthy_lead, dry_lead):  # a boundary is where a lead passes zero
        axes.contour(across, up, lead, [0], colors=colour, linestyles=style)
    axes.plot([], [], style, color=colour, label=name)


figure, axes = plt.subplots(figsize=(5.6, 4.2))
draw_bearings(axes)
draw_boundaries(axes, predict(network, points).softmax(dim=1), "network", BLUE, "-")
draw_boundaries(axes, true_probabilities(points, equal), "best possible", INK, "--")
figure.legend(loc="outside upper right", ncols=2)
plt.show()

# %%
# .. description:: The three clouds with two sets of decision boundaries. The network's
#    solid lines follow the dashed best possible ones where the points are dense, and
#    stray from them in the empty corners.
#
# They agree where there are bearings, and part company where there are none, as the
# pendulum's network did with the exact period.
#
# .. check:: (fresh_p.argmax(dim=1) == fresh_truth.argmax(dim=1)).float().mean() > 0.95
#
# One softmax too many
# ^^^^^^^^^^^^^^^^^^^^
# Since we want probabilities, it seems natural to end the network with a softmax. The
# loss then applies a second one.


def softmax_twice(logits, labels):
    return nn.functional.cross_entropy(logits.softmax(dim=1), labels)


twice, twice_losses = train_classifier(train_x, train_y, softmax_twice)
twice_p = predict(twice, fresh_x).softmax(dim=1)
twice_gap = (twice_p - fresh_truth).abs().mean()
twice_error = error_rate(twice_p, fresh_y)
print(f"last loss {twice_losses[-1]:.2f}, error rate {twice_error:.1%}")
print(f"mean error in a probability: {twice_gap:.3f}")

# %%
# The error rate looks fine, which is how this bug survives. But the loss now takes
# numbers between 0 and 1 for its logits. Even a perfect (1, 0, 0) counts as only
# {{ torch.eye(3).softmax(dim=1)[0, 0]:.0% }} sure, so the loss can never fall below
# {{ nn.functional.cross_entropy(torch.eye(3), labels):.2f }}, and the network is pushed
# towards certainty everywhere. Its probabilities are {{ twice_gap / gap:.1f }} times as
# far from the truth. Train on logits, and apply the softmax only when you read the
# answer.
#
# .. check:: twice_error < bayes_error + 0.025 and twice_gap > 2.5 * gap
# .. check:: twice_losses.min() > 0.55 and twice_p.amax(dim=1).mean() > fresh_p.amax(dim=1).mean() + 0.08
#
# Which mistakes?
# ---------------
# One error rate hides who was mistaken for whom. A **confusion matrix** counts the rows
# for each pair of true and predicted class. Giving each pair its own number lets
# ``torch.bincount`` do the counting.


def confusion_matrix(predicted, labels, classes):
    pair = labels * classes + predicted
    return torch.bincount(pair, minlength=classes**2).reshape(classes, classes)


counts = confusion_matrix(fresh_p.argmax(dim=1), fresh_y, 3)
print("      called:" + "".join(f"{name:>8}" for name in names))
for name, row in zip(names, counts, strict=True):
    print(f"truly {name:7}" + "".join(f"{count:8}" for count in row))

recalls = counts.diag() / counts.sum(dim=1)
precisions = counts.diag() / counts.sum(dim=0)

# %%
# Right answers lie on the diagonal. Read along a row for a class's **recall**: of the
# bearings that are dry, we find {{ recalls[1]:.0% }}, against {{ recalls[0]:.0% }} of
# the healthy ones. Read down a column for its **precision**: of the bearings that we
# call dry, {{ precisions[1]:.0% }} are. Dry is the hardest class to find, because its
# cloud reaches into both of the others.
#
# .. check:: recalls.argmin() == 1 and torch.equal(counts.sum(dim=1), fresh_y.bincount())
# .. check:: abs(1 - counts.trace() / counts.sum() - network_error) < 1e-5
#
# When one class is rare
# ----------------------
# In a working factory, most bearings are healthy. Say that 4% have a fault of either
# kind, and that all we need to decide is whether to stop the motor. Such lopsided
# shares are called **class imbalance**.
#
# With two classes, one logit is enough. The **sigmoid**, :math:`1 / (1 + e^{-z})`,
# turns it into the probability of a fault, and the matching loss is
# ``nn.BCEWithLogitsLoss``, for *binary* cross-entropy. This one wants its labels as a
# column of floats, 0 or 1, in the same shape as the logits.

torch.manual_seed(2)
factory = torch.tensor([0.96, 0.02, 0.02])
rare_x, rare_labels = inspect(4000, factory)
floor_x, floor_labels = inspect(20_000, factory)  # fresh rows from the factory floor
rare_y, faulty = (rare_labels > 0).float().unsqueeze(1), floor_labels > 0

detector, _ = train_classifier(rare_x, rare_y, nn.BCEWithLogitsLoss(), outputs=1)
risk = predict(detector, floor_x).sigmoid()[:, 0]  # (20000,)

print("            accuracy  faults found")
for name, alarm in [("never stop", torch.zeros_like(faulty)), ("network", risk > 0.5)]:
    accuracy, recall = (alarm == faulty).float().mean(), alarm[faulty].float().mean()
    print(f"{name:10}{accuracy:10.1%}{recall:14.0%}")

# %%
# A rule that ignores the sensors is {{ 1 - faulty.float().mean():.0% }} accurate, so
# always print that baseline beside an accuracy. The network does better, but it still
# lets {{ 1 - recall:.0% }} of the faults through.
#
# .. check:: 0.95 < 1 - faulty.float().mean() < accuracy and 0.5 < recall < 0.75
#
# The trouble is our rule of raising the alarm only above a probability of 0.5. That
# **threshold** gives the fewest mistakes, but it counts all mistakes as equal. Suppose
# that a needless stop costs 1 hour of work and a missed fault costs 20. With a
# probability :math:`p` of a fault, stopping wastes :math:`1 - p` hours on average, and
# running on wastes :math:`20 p`. So stop when
#
# .. math:: 20\,p > 1 - p, \qquad \text{that is,} \quad p > \frac{1}{21}.
#
# No retraining is needed. Let's try every threshold and see whether that one is best.


def hours_lost(alarm):  # for every 100 bearings
    return 100 * ((alarm & ~faulty) + 20 * (~alarm & faulty)).float().mean()


thresholds = torch.logspace(-2.3, -0.02, 60)
costs = torch.stack([hours_lost(risk > threshold) for threshold in thresholds])
true_risk = 1 - true_probabilities(floor_x, factory)[:, 0]
least_cost = hours_lost(true_risk > 1 / 21)

# %%
# A lower threshold finds more faults and raises more false alarms. We draw that trade
# in the upper panel, and its price in the lower one.

alarms = risk > thresholds.unsqueeze(1)  # (60, 20000)
found = (alarms & faulty).sum(dim=1)


def decide(threshold):
    (_, needless), (missed, caught) = confusion_matrix(risk > threshold, faulty, 2)
    print(f"above {threshold}: {caught} found, {missed} missed")
    print(f"{needless} false alarms")
    _, (top, bottom) = plt.subplots(2, sharex=True, figsize=(5.6, 4.6))
    top.semilogx(thresholds, 100 * found / faulty.sum(), color=BLUE)
    top.semilogx(thresholds, 100 * found / alarms.sum(dim=1), "-.", color=PURPLE)
    top.text(0.006, 80, "recall", color=BLUE)
    top.text(0.006, 27, "precision", color=PURPLE)
    top.set(ylim=(0, 105), ylabel="%")
    bottom.semilogx(thresholds, costs, color=BLUE)
    bottom.axhline(least_cost, color=INK, linestyle="--", linewidth=1)
    bottom.text(0.95, least_cost - 6, "best possible", ha="right")
    bottom.set(ylim=(0, 60), xlabel="threshold", ylabel="hours lost per 100")
    bottom.set_xticks([0.01, 0.05, 0.2, 0.5], ["0.01", "0.05", "0.2", "0.5"])
    for axes in (top, bottom):
        axes.axvline(threshold, color=ORANGE)
    plt.show()


decide(0.05)

# %%
# .. description:: Above, recall falls and precision rises as the threshold goes up.
#    Below, the hours lost form a valley whose floor, near a threshold of 0.05, almost
#    touches the best possible. A vertical line marks the chosen threshold.
# .. slider:: decide
#    :over: [0.01, 0.02, 0.03, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9]
#    :label: Threshold
#
# The cost has a broad minimum, and 1/21 lies within it. Moving there from 0.5 cuts the
# cost from {{ hours_lost(risk > 0.5):.0f }} to {{ hours_lost(risk > 1 / 21):.0f }}
# hours for every 100 bearings. Knowing the true probabilities would get it to
# {{ least_cost:.0f }}. Meanwhile the accuracy has *fallen*, to
# {{ ((risk > 1 / 21) == faulty).float().mean():.0% }}, below that of never stopping.
# Accuracy is the wrong measure when mistakes differ in cost. If you cannot put a price
# on mistakes, choose the threshold on validation rows, for the recall or precision that
# you need.
#
# .. check:: hours_lost(risk > 1 / 21) < 0.65 * hours_lost(risk > 0.5)
# .. check:: hours_lost(risk > 1 / 21) < 1.2 * least_cost and hours_lost(risk > 1 / 21) < 1.12 * costs.min()
# .. check:: ((risk > 1 / 21) == faulty).float().mean() < 1 - faulty.float().mean()
#
# What about weighting the rare class?
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# A popular remedy for imbalance is to count each rare row more heavily in the loss,
# with ``pos_weight``, or to repeat those rows. Let's count each fault 20 times.

heavy = nn.BCEWithLogitsLoss(pos_weight=torch.tensor([20.0]))
weighted, _ = train_classifier(rare_x, rare_y, heavy, outputs=1)
weighted_logits = predict(weighted, floor_x)[:, 0]
weighted_risk = weighted_logits.sigmoid()

print(f"hours lost at a threshold of 0.5: {hours_lost(weighted_risk > 0.5):.0f}")
print(f"real share of faults:       {faulty.float().mean():5.1%}")
print(f"mean probability, plain:    {risk.mean():5.1%}")
print(f"mean probability, weighted: {weighted_risk.mean():5.1%}")

# %%
# It makes about the same decisions as our threshold did, because it is the same idea
# built into the network: the weight multiplies the *odds*, :math:`p / (1 - p)`, by 20.
# The price is that its outputs are no longer the probability of a fault. The plain
# network's mean probability is within a percentage point of the real share. Anyone
# who ordered spare parts by the weighted one's would order
# {{ weighted_risk.mean() / faulty.float().mean():.1f }} times as many as they need.
#
# .. check:: ((weighted_risk > 0.5) == (risk > 1 / 21)).float().mean() > 0.95
# .. check:: weighted_risk.mean() > 2.5 * faulty.float().mean() and abs(risk.mean() - faulty.float().mean()) < 0.01
#
# Does 90% mean 90%?
# ------------------
# Our threshold relied on the probabilities being right, and with real data there are no
# true ones to compare with. But one test needs only labels. Of all the answers given
# with 90% confidence, 90% should be right, and likewise at every other level. A model
# that passes is **calibrated**.
#
# Go back to the three equal classes, and make a model that should fail: a wider
# network, trained for longer, on only 200 rows. Its *confidence* in an answer is the
# largest of its three probabilities.

torch.manual_seed(3)
val_x, val_y = inspect(500, equal)
bold, _ = train_classifier(
    train_x[:200], train_y[:200], nn.CrossEntropyLoss(), units=64, steps=800
)
bold_logits = predict(bold, fresh_x)
bold_p = bold_logits.softmax(dim=1)
bold_error = error_rate(bold_p, fresh_y)
print(f"mean confidence {bold_p.amax(dim=1).mean():.0%}, accuracy {1 - bold_error:.0%}")

# %%
# Overfitting shows up in a classifier as too much confidence: once a training row is on
# the right side, larger logits always lower its loss. The simplest repair is
# **temperature scaling**. Divide all the logits by one number, called the temperature
# (no relation to the bearing's), which softens the probabilities if it is above 1.
# Choose it on validation rows, for the lowest cross-entropy. The training rows would
# not do, since the network is nearly always right about those.
#
# .. check:: bold_p.amax(dim=1).mean() > 1 - bold_error + 0.07
# .. check:: error_rate(predict(bold, train_x[:200]), train_y[:200]) < 0.5 * bold_error

val_logits = predict(bold, val_x)
temperature = min(
    torch.logspace(-0.5, 1.5, 101),  # from about 0.3 to 30
    key=lambda t: nn.functional.cross_entropy(val_logits / t, val_y),
)
softened_p = (bold_logits / temperature).softmax(dim=1)
print(f"temperature {temperature:.1f}")
print(f"mean confidence {softened_p.amax(dim=1).mean():.0%}", end=", ")
print(f"accuracy {1 - error_rate(softened_p, fresh_y):.0%}")

# %%
# To check every level at once, sort the answers by confidence, cut them into ten equal
# groups, and plot each group's accuracy against its mean confidence. This is a
# **reliability diagram**.


def reliability(p, labels):
    confidence, answer = p.max(dim=1)
    groups = confidence.argsort(stable=True).reshape(10, -1)  # row numbers
    right = (answer == labels).float()
    return confidence[groups].mean(dim=1), right[groups].mean(dim=1)  # (10,) each


figure, axes = plt.subplots(figsize=(5.6, 4))
axes.plot([40, 100], [40, 100], "--", color=INK, linewidth=1, label="calibrated")
misses = []
for name, p, style, colour in [
    ("first network", fresh_p, "o-", BLUE),
    ("overfitted", bold_p, "x-", ORANGE),
    ("overfitted, with temperature", softened_p, "s-", GREEN),
]:
    claimed, achieved = reliability(p, fresh_y)
    axes.plot(100 * claimed, 100 * achieved, style, color=colour, label=name)
    misses.append((claimed - achieved).abs().mean())
axes.set(xlabel="confidence (%)", ylabel="answers that were right (%)")
axes.legend()
plt.show()

# %%
# .. description:: Accuracy against confidence for three models. The first network lies
#    on the diagonal. The overfitted one lies well below it. With temperature scaling it
#    moves back towards the diagonal.
#
# Points under the diagonal promise more than they deliver. The overfitted network is
# off by {{ 100 * misses[1]:.0f }} percentage points on average, and by
# {{ 100 * misses[2]:.0f }} after scaling; our first network is off by
# {{ 100 * misses[0]:.1f }}. The temperature changed no answer, because dividing the
# logits keeps their order. The network is as often wrong as before, and now it says so.
# Making it wrong less often is a job for
# :doc:`regularization </lessons/evaluation/regularization>`, or for more rows.
#
# .. check:: misses[0] < 0.025 and misses[2] < 0.6 * misses[1] and temperature > 1.5
# .. check:: error_rate(bold_logits / temperature, fresh_y) == error_rate(bold_logits, fresh_y)
#
# What to remember
# ----------------
# - End the network with logits. Use ``nn.CrossEntropyLoss`` with whole-number labels of
#   shape (rows,), or ``nn.BCEWithLogitsLoss`` with float labels shaped like the logits.
#   Apply softmax or sigmoid only to read the answer.
# - Compare accuracy with always answering the commonest class, and look at the
#   confusion matrix.
# - The threshold is your decision, and 0.5 is right only when both mistakes cost the
#   same.
# - Check probabilities against held-back labels before you rely on them. Overfitting
#   and class weights both distort them.
#
# Exercises
# ---------
# .. exercise:: A cross-entropy that cannot overflow
#
# The formula that we wrote by hand gives ``nan`` for a logit of 100, because
# :math:`e^{100}` is too large for float32. Repair it, without calling PyTorch's own
# cross-entropy.
#
# .. hint:: :math:`-\ln p_k = \ln \sum_j e^{z_j} - z_k`, and ``torch.logsumexp``
#    computes the first term safely.


def cross_entropy(logits, labels):
    rows = torch.arange(len(labels))
    # <solution>
    return (logits.logsumexp(dim=1) - logits[rows, labels]).mean()
    # <starter>
    # p = logits.exp() / logits.exp().sum(dim=1, keepdim=True)
    # return -p[rows, labels].log().mean()
    # <wrong>
    # return -logits.softmax(dim=1)[rows, labels].log().mean()
    # </solution>


# %%
def check_cross_entropy():
    for rows, classes, size in [(5, 3, 1), (8, 10, 3), (20, 4, 2000)]:
        logits = size * torch.randn(rows, classes)
        labels = torch.randint(classes, (rows,))
        expected = nn.functional.cross_entropy(logits, labels)
        with without(nn.functional.cross_entropy):
            result = cross_entropy(logits, labels)
        expect(result, expected, f"for logits of about ±{size}")


grade(check_cross_entropy)

# %%
# .. solution::
#
# ``logsumexp`` subtracts the largest logit before it exponentiates, and adds it back
# afterwards. A softmax followed by a logarithm is not enough: a tiny probability rounds
# to 0, whose logarithm is infinite. This is why PyTorch's losses ask for logits.

# %%
# .. exercise:: Undo the class weight
#
# Someone hands you a network that was trained with ``pos_weight=weight``. Turn its
# logits back into honest probabilities.
#
# .. hint:: A single logit is the logarithm of the odds, and the weight multiplied the
#    odds. ``weight`` is a plain Python number.


def unweight(logits, weight):
    # <solution>
    return (logits - torch.tensor(weight).log()).sigmoid()
    # <wrong>
    # return logits.sigmoid() / weight
    # </solution>


# %%
def check_unweight():
    for weight in [1.0, 4.0, 20.0]:
        p = 0.01 + 0.9 * torch.rand(6)
        learned = weight * p / (weight * p + 1 - p)  # the least weighted loss is here
        expect(unweight(learned.logit(), weight), p, f"for a weight of {weight}")


grade(check_unweight)

# %%
# .. solution::
#
# Subtract the logarithm of the weight. The mean probability from our weighted network
# drops from {{ weighted_risk.mean():.1% }} to
# {{ unweight(weighted_logits, 20.0).mean():.1% }}, against a real share of
# {{ faulty.float().mean():.1% }}. The same correction applies if you trained on a table
# in which each faulty row was repeated 20 times.
#
# .. check:: abs(unweight(weighted_logits, 20.0).mean() - faulty.float().mean()) < 0.012

# %%
# .. exercise:: A broken thermometer
#
# A loose wire makes one bearing read 500 °C, with an ordinary vibration. The first
# network has never seen anything like it, and it passed the calibration test. Will it
# answer about a third for each class?
#
# .. hint:: What do tanh units do far from the data, and is there any output that means
#    "none of these"?

odd_p = predict(network, torch.tensor([[500.0, 4.0]])).softmax(dim=1)[0]
print(", ".join(f"{name} {p:.1%}" for name, p in zip(names, odd_p, strict=True)))

# %%
# .. solution::
#
# No: it is {{ odd_p.max():.1% }} sure that the bearing is {{ names[odd_p.argmax()] }}.
# Softmax must share out all of its probability
# among the classes that it knows, and calibration was measured only on rows like the
# training rows. Check the range of the inputs yourself.
#
# .. check:: odd_p[0] < 0.02 and odd_p.max() > 0.8
