"""
Autograd in a page of code
==========================

What happens when you call ``backward()``? Less than you might think. We will write our
own autograd in about fifty lines of Python and NumPy, train a network with it, and get
the same numbers as PyTorch.

.. cover::

After {{ steps:, }} steps of training, our network's parameters will still match
PyTorch's to ten decimal places. On the way we will get the engine wrong three times.
Each mistake explains something that PyTorch does, and by the end its error messages
should read as common sense.

:You will learn to: write reverse-mode differentiation, say why it is so cheap, and read
   the graph that PyTorch records
:Read first: :doc:`/lessons/first_steps/gradients` and
   :doc:`/lessons/pendulum/pendulum_period`
:Reading time: 35 minutes
"""

import itertools
import textwrap

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.pendulum import measure_pendulum
from groundup.plotting import BLUE, GREY, INK, ORANGE, SHADE, use_style
from groundup.scaling import Standardizer
from groundup.training import train_step

torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# The chain rule, one operation at a time
# ---------------------------------------
# Take a calculation small enough to differentiate on paper:
#
# .. math:: a = w x, \qquad h = \tanh a, \qquad y = h a.
#
# We want :math:`\partial y / \partial w` at :math:`w = 0.5` and :math:`x = 2`. Notice
# that :math:`a` reaches :math:`y` by two routes, directly and through :math:`h`, and
# recall that the slope of the tanh is :math:`1 - h^2`. The chain rule says to *multiply*
# the derivatives along each route, and to *add* the routes:
#
# .. math:: \frac{\partial y}{\partial w} = \left( h + a\,(1 - h^2) \right) x.

on_paper = (np.tanh(1) + 1 * (1 - np.tanh(1) ** 2)) * 2

torch_w = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
torch_a = torch_w * 2
torch_y = torch_a.tanh() * torch_a
torch_y.backward()
print(f"on paper {on_paper:.6f}, PyTorch {torch_w.grad:.6f}")

# %%
# .. check:: abs(torch_w.grad - on_paper) < 1e-12
#
# PyTorch never saw that formula, and does no algebra. It knows only the derivative of
# each single operation, and keeps a record of which operations ran. We can do the same.
#
# Record the calculation
# ----------------------
# Our stand-in for a tensor is a ``Node``. It holds a value, and remembers its
# *parents*, the nodes that it was made from. With each parent goes a **backward rule**:
# a little function that takes ``g``, the derivative of the final result with respect to
# this node, and returns this route's contribution to the derivative with respect to the
# parent.
#
# For a product, the rule for each factor is ``g`` times the other factor. For a sum,
# ``g`` passes through unchanged. Python calls ``__mul__`` when it meets ``*``, so
# ordinary arithmetic will do the recording. Skip the last two operations for now; they
# are for arrays.

counter = itertools.count()


class Node:
    def __init__(self, value, *parents):
        self.value = np.asarray(value, dtype=np.float64)
        self.parents = parents  # pairs of (node, backward rule)
        self.number = next(counter)  # later nodes have higher numbers
        self.grad = 0.0

    def __add__(self, other):
        a, b = self.value, other.value
        return Node(a + b, (self, lambda g: g), (other, lambda g: g))

    def __sub__(self, other):
        a, b = self.value, other.value
        return Node(a - b, (self, lambda g: g), (other, lambda g: -g))

    def __mul__(self, other):
        a, b = self.value, other.value
        return Node(a * b, (self, lambda g: g * b), (other, lambda g: g * a))

    def tanh(self):
        result = np.tanh(self.value)
        return Node(result, (self, lambda g: g * (1 - result**2)))

    def __matmul__(self, other):  # the @ of two matrices
        a, b = self.value, other.value
        return Node(a @ b, (self, lambda g: g @ b.T), (other, lambda g: a.T @ g))

    def mean(self):
        a = self.value
        return Node(a.mean(), (self, lambda g: np.full(a.shape, g / a.size)))


# %%
# Running our example now builds a computation graph: nodes, each joined to
# its parents. Nodes without parents, here ``w`` and ``x``, are its
# **leaves**.


def example():
    w, x = Node(0.5), Node(2.0)
    a = w * x
    h = a.tanh()
    return w, x, a, h, h * a


w, x, a, h, y = example()
print(f"y = {y.value:.3f}, with parents", *(f"{p.value:.3f}" for p, _ in y.parents))

# %%
# No derivative has been computed yet. The rules are only stored, each holding on to the
# values that it will need. This is the forward pass.
#
# Walk it backwards
# -----------------
# The backward pass starts at ``y``, whose derivative with respect to itself is 1.
# The obvious way to go on is by recursion: note the derivative, apply each parent's
# rule, and visit that parent.


def first_try(node, g=1.0):
    node.grad = g
    for parent, rule in node.parents:
        first_try(parent, rule(g))


first_try(y)
overwritten = w.grad
print(f"first try {overwritten:.6f}, on paper {on_paper:.6f}")

# %%
# Wrong. The walk reached ``w`` once by each route, and the second visit overwrote the
# first. We multiplied along the routes and forgot to add them. The repair is one
# character, ``+=``. We will also count the visits.
#
# .. check:: abs(overwritten - 2 * np.tanh(1)) < 1e-12 and abs(overwritten - on_paper) > 0.5


def second_try(node, g=1.0):
    node.grad += g
    return 1 + sum(second_try(parent, rule(g)) for parent, rule in node.parents)


w, x, a, h, y = example()
visits = second_try(y)
print(f"second try {w.grad:.6f}")
print(f"{visits} visits to 5 nodes")

# %%
# The answer is right, but some nodes were visited twice. Does that matter? Try a chain
# of residual connections, as in :doc:`/lessons/training/deep_networks`, where each
# layer offers two routes: through it and round it.
#
# .. check:: abs(w.grad - on_paper) < 1e-12 and visits == 8


def residual_chain(layers):
    start = end = Node(0.1)
    for _ in range(layers):
        end = end + end.tanh()
    return start, end


depths = [1, 2, 4, 8, 12, 16]
slow_visits = [second_try(residual_chain(layers)[1]) for layers in depths]
for layers, count in zip(depths, slow_visits, strict=True):
    print(f"{layers:2} layers: {count:7,} visits")

# %%
# Every layer doubles the work. At a million visits a second, one gradient of a network
# with 50 such layers would take about {{ 3 * 2**50 / 1e6 / 86400 / 365:.0f }} years.
#
# .. check:: slow_visits == [3 * 2**layers - 2 for layers in depths]
#
# Visit each node once
# ^^^^^^^^^^^^^^^^^^^^
# The waste comes from passing each contribution on as soon as it arrives. A node should
# wait until it has *all* its contributions, and pass on their sum. So we need an order
# in which each node comes after everything that was made from it. There is an easy one:
# a node can only be made from older nodes, so go from the newest to the oldest.
# ``newest_first`` collects every node behind the output, and sorts them by number.


def newest_first(output):
    found, waiting = {output}, [output]
    while waiting:
        for parent, _ in waiting.pop().parents:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return sorted(found, key=lambda node: node.number, reverse=True)


def backward(output):
    output.grad = 1.0
    for node in newest_first(output):
        for parent, rule in node.parents:
            parent.grad = parent.grad + rule(node.grad)


# %%
# That is the whole algorithm, which is called **reverse-mode differentiation**, or, in
# neural networks, backpropagation. Here it is on the example, and on the chain of 50
# layers.

w, x, a, h, y = example()
backward(y)
print(f"example: {w.grad:.6f}, on paper {on_paper:.6f}")

start, end = residual_chain(50)
backward(end)
torch_start = torch_end = torch.tensor(0.1, dtype=torch.float64, requires_grad=True)
for _ in range(50):
    torch_end = torch_end + torch_end.tanh()
torch_end.backward()
print(f"chain:   {start.grad:.6f}, PyTorch {torch_start.grad:.6f}")
print(len(newest_first(end)), "visits")

# %%
# .. check:: abs(w.grad - on_paper) < 1e-12 and abs(start.grad - torch_start.grad) < 1e-10
# .. check:: len(newest_first(end)) == 101
#
# It is right on both, and the chain now takes only {{ len(newest_first(end)) }} visits.
# To watch it work, we draw the example's graph. The next cell is only drawing: a box
# for each node, and an arrow for each backward rule, labelled with the factor by which
# it multiplies.


def draw_graph(nodes, used):
    names = ["w", "x", "a = w x", "h = tanh a", "y = h a"]
    places = np.array([(0, 2), (0, 0), (2.1, 1), (3.7, 2.7), (5.3, 1)])
    _, axes = plt.subplots()
    for node, name, place in zip(nodes, names, places, strict=True):
        text = f"{name}\nvalue {node.value:.2f}\ngrad {node.grad:.2f}"
        box = {"boxstyle": "round", "fc": SHADE, "ec": GREY}
        axes.text(*place, text, ha="center", va="center", bbox=box)
        for parent, rule in node.parents:
            tip = places[nodes.index(parent)]
            colour, line = (ORANGE, "-") if node in used else (GREY, ":")
            arrow = {"arrowstyle": "->", "color": colour, "ls": line, "lw": 1.8}
            arrow |= {"shrinkA": 42, "shrinkB": 42}  # stop short of the boxes
            axes.annotate("", tip, place, arrowprops=arrow)
            middle = (place + tip) / 2
            label_at = middle + 0.36 * np.sign(middle - (3.7, 1.1)) * (tip[0] > 0, 1)
            factor = f"× {rule(1.0):.2f}"
            axes.text(*label_at, factor, color=colour, ha="center", va="center")
    axes.set(xlim=(-0.7, 6), ylim=(-0.6, 3.3))
    axes.axis("off")
    plt.show()


# %%
# And this is ``backward``, stopped after a given number of nodes.


def sweep(count):
    nodes = example()
    nodes[-1].grad = 1.0
    used = newest_first(nodes[-1])[:count]
    for node in used:
        for parent, rule in node.parents:
            parent.grad = parent.grad + rule(node.grad)
    w, _, a, _, _ = nodes
    print(f"nodes done: {count}")
    print(f"a.grad = {a.grad:.2f}, w.grad = {w.grad:.2f}")
    draw_graph(nodes, used)


sweep(3)

# %%
# .. description:: The graph of the example, with arrows running backwards. From y, one
#    arrow leads to h and one to a. From h, a second arrow leads to a. From a, arrows
#    lead to w and x. Each box shows a value and the gradient collected so far.
# .. slider:: sweep
#    :over: range(4)
#    :label: Nodes done
#
# Follow the gradient of ``a``. It receives {{ h.value:.2f }} straight from ``y``, then
# {{ 1 - h.value**2:.2f }} by way of ``h``. Only when it holds the total,
# {{ a.grad:.2f }}, does it pass anything on to ``w`` and ``x``.
#
# .. check:: abs(a.grad - (h.value + 1 - h.value**2)) < 1e-12 and abs(x.grad - 0.5 * a.grad) < 1e-12
#
# From numbers to arrays
# ----------------------
# A node for every single number would be far too slow for a network. But our values are
# NumPy arrays already, and ``g`` can be an array too, with one derivative for each
# element. Look back at the two rules that we skipped:
#
# - In a ``mean`` of :math:`n` elements, each has a share of :math:`1/n`.
# - A matrix product follows the rule for any product: ``g`` times the other factor, here
#   transposed and placed so that the shapes fit. If ``a`` is (160, 64) and ``b`` is
#   (64, 1), then ``g`` is (160, 1) like their product, and ``g @ b.T`` is (160, 64) like
#   ``a``.
#
# Let's try the network of :doc:`/lessons/pendulum/pendulum_period`, starting from the
# same weights as a PyTorch twin. Both work in float64, so that rounding cannot hide a
# small mistake.

degrees, seconds, _, _ = measure_pendulum()
scale_y = Standardizer(seconds)
inputs, targets = Standardizer(degrees)(degrees).double(), scale_y(seconds).double()

twin = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1)).double()
# nn.Linear keeps its weight as (outputs, inputs); ours is the transpose
parameters = [Node(p.detach().numpy().T.copy()) for p in twin.parameters()]


def our_loss(w1, b1, w2, b2):
    hidden = (Node(inputs.numpy()) @ w1 + b1).tanh()  # (160, 1) -> (160, 64)
    residual = hidden @ w2 + b2 - Node(targets.numpy())  # (160, 1)
    return (residual * residual).mean()


# %%
# A gradient must have the shape of its parameter, so check that first.

backward(our_loss(*parameters))
first_shapes = [p.grad.shape for p in parameters]
for name, p in zip(["w1", "b1", "w2", "b2"], parameters, strict=True):
    print(f"{name}: value {p.value.shape!s:8} gradient {p.grad.shape}")

# %%
# The weights look fine, but each bias has 160 gradients, one for each row. The cause is
# broadcasting. In ``+ b1``, NumPy quietly used the same bias for all 160 rows. That is
# one value reaching the result by 160 routes, and we know what to do with routes: add
# them. What was copied on the way forward must be summed on the way back.
#
# .. check:: first_shapes == [(1, 64), (160, 64), (64, 1), (160, 1)]


def sum_to_shape(g, shape):
    added = tuple(range(np.ndim(g) - len(shape)))  # dimensions put in front
    stretched = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.sum(g, axis=added).sum(axis=stretched, keepdims=True)


def backward(output):
    output.grad = 1.0
    for node in newest_first(output):
        for parent, rule in node.parents:
            contribution = sum_to_shape(rule(node.grad), parent.value.shape)
            parent.grad = parent.grad + contribution


# %%
# The engine is complete: ``Node``, ``newest_first``, ``sum_to_shape`` and ``backward``.
# We clear the old gradients, since ``backward`` adds to whatever is there, and compare
# all 193 derivatives with PyTorch's.

for p in parameters:
    p.grad = 0.0
backward(our_loss(*parameters))
nn.functional.mse_loss(twin(inputs), targets).backward()

pairs = list(zip(parameters, twin.parameters(), strict=True))
gradient_gap = max(np.abs(p.grad - q.grad.numpy().T).max() for p, q in pairs)
print("shapes match:", all(p.grad.shape == p.value.shape for p in parameters))
print("gradients match to 12 decimals:", gradient_gap < 1e-12)

# %%
# .. check:: gradient_gap < 1e-12 and all(p.grad.shape == p.value.shape for p in parameters)
#
# Train with it
# -------------
# Now the real test. We train our network with our engine, and the twin with PyTorch.
# Both use gradient descent with momentum, from :doc:`/lessons/training/optimizers`.
# After the common start, they share nothing.

steps = 2000
optimizer = torch.optim.SGD(twin.parameters(), lr=0.02, momentum=0.9)
twin_losses = [train_step(twin, optimizer, inputs, targets) for _ in range(steps)]

our_losses, momenta = [], [np.zeros_like(p.value) for p in parameters]
for _ in range(steps):
    loss = our_loss(*parameters)
    for p in parameters:
        p.grad = 0.0  # optimizer.zero_grad()
    backward(loss)  # loss.backward()
    for p, momentum in zip(parameters, momenta, strict=True):  # optimizer.step()
        momentum[:] = 0.9 * momentum + p.grad
        p.value -= 0.02 * momentum
    our_losses.append(loss.value)

# %%
# We draw the training error in seconds: ours as a line, and PyTorch's as rings at some
# of the steps.

our_rms = np.sqrt(our_losses) * scale_y.std.item()
twin_rms = np.sqrt(twin_losses) * scale_y.std.item()
parameter_gap = max(np.abs(p.value - q.detach().numpy().T).max() for p, q in pairs)
marked = np.unique(np.geomspace(1, steps, 45).round().astype(int))

figure, axes = plt.subplots()
axes.loglog(range(1, steps + 1), our_rms, color=BLUE, label="our engine")
rings = {"color": ORANGE, "markersize": 7, "markerfacecolor": "none"}
axes.loglog(marked, twin_rms[marked - 1], "o", **rings, label="PyTorch")
axes.axhline(0.01, color=INK, linestyle="--", linewidth=1)
axes.text(1, 0.0107, "stopwatch noise")
axes.set(xlabel="step", ylabel="training rms error (s)")
axes.legend()
plt.show()

# %%
# .. description:: Training error against step, on logarithmic axes. Our engine's curve
#    swings up and down at first, then falls to about the stopwatch noise. PyTorch's
#    rings sit on it all the way.
#
# The two runs agree through every wobble, down to {{ our_rms[-1]:.3f }} s. The largest
# difference between their final parameters is {{ parameter_gap:.0e }}, which is
# rounding.
#
# .. check:: parameter_gap < 1e-11 and np.allclose(our_rms, twin_rms, rtol=1e-8) and our_rms[-1] < 0.014
#
# Why backwards?
# ^^^^^^^^^^^^^^
# One sweep over {{ len(newest_first(loss)) }} nodes gave all 193 derivatives. We could
# carry derivatives *forwards* along with the values, but such a pass tells how
# everything depends on *one input*, so we would need 193 of them, just as with finite
# differences. A backward pass tells how *one output* depends on everything. Training
# has many parameters and one loss, so backwards wins. Look at the rules for ``@``: two
# matrix products for the one of the forward pass. Going back costs about twice the
# arithmetic of going forward, whether there are 193 parameters or a billion.
#
# The backward pass does need memory. Each rule holds on to values from the forward pass
# until it is used, here a whole (160, 64) array for the tanh. ``torch.no_grad()`` saves
# that memory by not recording.
#
# The same things in PyTorch
# --------------------------
# A tensor's ``grad_fn`` holds its backward rules, and ``next_functions`` leads to those
# of its parents. Here is the graph of our first example, which PyTorch recorded at the
# top of the lesson.


def print_graph(function, indent=0):
    print(" " * indent + function.name().removeprefix("torch::autograd::"))
    for parent, _ in function.next_functions:
        if parent is not None:  # None: an input that needs no gradient
            print_graph(parent, indent + 4)


print_graph(torch_y.grad_fn)

# %%
# There are the two routes from the last product back to the first, one through the
# tanh. (Our printing follows each route, like ``second_try``. PyTorch's engine visits
# each node once.) ``AccumulateGrad`` is the ``+=`` into a leaf's ``.grad``. Nothing
# resets it, and that is why you call ``zero_grad()``.
#
# .. check:: torch_y.grad_fn.next_functions[0][0].next_functions[0][0] is torch_y.grad_fn.next_functions[1][0]
#
# PyTorch has rules for hundreds of operations, written in C++, and computes only the
# gradients that lead to a tensor with ``requires_grad``. It also guards against
# mistakes that ours lets through. Suppose that a value is changed in place between the
# two passes:

u = Node(3.0)
square = u * u  # its derivative is 2 u = 6
u.value += 1
backward(square)
print("our engine says", u.grad)

v = torch.tensor(3.0, requires_grad=True)
torch_square = v * v
with torch.no_grad():
    v += 1
try:
    torch_square.backward()
except RuntimeError as error:
    print("PyTorch says:", textwrap.fill(str(error).split(":")[0], 40), sep="\n")

# %%
# Our rule held on to the array, the array changed, and the gradient came out as
# {{ u.grad:.0f }}, with no warning. PyTorch counts the in-place changes to each tensor,
# and refuses when a saved one has changed. If you meet this error, look for a ``+=``,
# or an ``optimizer.step()``, between the forward pass and ``backward()``.
#
# .. check:: u.grad == 8 and v.grad is None
#
# The other famous error is about going "backward through the graph a second time". To
# give the memory back, PyTorch drops the saved values as it uses them, so a graph
# serves for one backward pass. The usual cure is to run the forward pass again, as our
# training loop does at every step. Since the graph is made afresh each time, it can
# follow any ``if`` or ``for`` in your code.
#
# What to remember
# ----------------
# - The forward pass records each operation, with its parents and a backward rule for
#   each.
# - The backward pass visits each node once, newest first. It multiplies along routes
#   and adds where they meet, and broadcasting counts as many routes.
# - One backward pass gives the derivative of one number with respect to everything, for
#   a small multiple of the forward pass's cost.
# - The rules keep values from the forward pass. That is why training needs more memory
#   than predicting, and why those values must not be changed in place.
#
# In :doc:`/lessons/under_the_hood/custom_autograd` you will add a rule of your own to
# PyTorch's engine.
#
# Exercises
# ---------
# .. exercise:: Teach it to divide
#
# Write ``divide`` for two nodes. It should return a new node, with a backward rule for
# each parent.
#
# .. hint:: Copy the pattern of ``__mul__``. The derivative of :math:`a / b` with
#    respect to :math:`b` is :math:`-a / b^2`. Don't forget ``g``.


def divide(top, bottom):
    # <solution>
    a, b = top.value, bottom.value
    return Node(a / b, (top, lambda g: g / b), (bottom, lambda g: -g * a / b**2))
    # <wrong>
    # a, b = top.value, bottom.value
    # return Node(a / b, (top, lambda g: 1 / b), (bottom, lambda g: -a / b**2))
    # </solution>


# %%
def compare_with_torch(ours, theirs, *tensors):
    nodes = [Node(tensor.numpy().copy()) for tensor in tensors]
    result = ours(*nodes)
    assert isinstance(result, Node), "return a Node"
    wanted = theirs(*(tensor.requires_grad_() for tensor in tensors))
    expect(torch.tensor(result.value), wanted, "for the value")
    backward(result.tanh().mean())  # so that g is not simply 1
    wanted.tanh().mean().backward()
    for place, (node, tensor) in enumerate(zip(nodes, tensors, strict=True), 1):
        case = f"for the gradient of input {place}"
        expect(torch.tensor(node.grad), tensor.grad, case)


def check_divide():
    for shapes in [((), ()), ((3,), (3,)), ((4, 3), (3,))]:
        compare_with_torch(divide, torch.div, *(0.5 + torch.rand(s) for s in shapes))


grade(check_divide)

# %%
# .. solution::
#
# Nothing else had to change, and broadcasting works already, because ``backward`` takes
# care of it. A rule that leaves out ``g`` is right only when its operation is the last
# one, so always test a rule in the middle of a calculation.

# %%
# .. exercise:: Repair the lookup
#
# ``pick`` selects rows of a table by number, as the embeddings of
# :doc:`/lessons/architectures/transformer` do with the words of a text. Its gradient
# passes simple tests, and is wrong for almost any real text. Find the case and repair
# it.
#
# .. hint:: What if a row is picked twice? This is the same mistake as in ``first_try``.


def pick(table, rows):
    def rule(g):
        result = np.zeros_like(table.value)
        # <solution>
        for row, contribution in zip(rows, g, strict=True):
            result[row] += contribution
        # <starter>
        # result[rows] = g
        # <wrong>
        # result[rows] += g
        # </solution>
        return result

    return Node(table.value[rows], (table, rule))


# %%
def check_pick():
    for rows in [[2, 0], [1, 3, 1], [0, 0, 0, 2]]:
        table = torch.randn(4, 2)
        weights = torch.randn(len(rows), 2)  # so that each pick has a g of its own
        node = Node(table.numpy().copy())
        backward((pick(node, rows) * Node(weights.numpy())).mean())
        (table.requires_grad_()[rows] * weights).mean().backward()
        case = f"for the gradient with rows {rows}"
        expect(torch.tensor(node.grad), table.grad, case)


grade(check_pick)

# %%
# .. solution::
#
# A row that is picked twice reaches the result by two routes, and needs their sum. Even
# ``result[rows] += g`` fails, because NumPy reads all the rows, adds, and then writes
# them back, so the last write wins. The fast form of our loop is
# ``np.add.at(result, rows, g)``.

# %%
# .. exercise:: Cut the graph
#
# ``Node(z.value)`` makes a node with the same value as ``z`` and no parents. Predict
# the three gradients at :math:`z = 3`. Which PyTorch method does the same job?
#
# .. hint:: Count the routes from the result back to ``z``.

cut_gradients = []
for formula in [
    lambda z: z * z * z,
    lambda z: z * z * Node(z.value),
    lambda z: z * Node((z * z).value),
]:
    z = Node(3.0)
    backward(formula(z))
    cut_gradients.append(float(z.grad))
print(cut_gradients)

# %%
# .. solution::
#
# All three have the value 27, and each route that remains contributes :math:`z^2 = 9`.
# This is ``detach()``. The same cut happens by accident whenever a value leaves PyTorch
# and comes back, through ``item()`` or NumPy. If another route remains, there is no
# error, only a gradient with a part missing.
#
# .. check:: cut_gradients == [27, 18, 9]
