"""
Give autograd a derivative of your own
======================================

Autograd can differentiate only what PyTorch computes. Call SciPy in the middle of a
formula, and the easy way round the error can give a gradient with the wrong sign.
How do you supply the missing derivative, and how do you know that yours is right?

.. cover::

We start with tanh, where we can check our rule against PyTorch's own. Then we make
SciPy's elliptic integral differentiable, and use it to design a pendulum. Last, we
write a rule that is false on purpose, and train a network that could not learn with the
true one.

:You will learn to: write a ``torch.autograd.Function``, test it with ``gradcheck``, and
   pass gradients through code from outside PyTorch
:Read first: :doc:`/lessons/under_the_hood/autograd_engine` and
   :doc:`/lessons/architectures/sine_lstm`
:Reading time: 30 minutes
"""

import math
import textwrap

import matplotlib.pyplot as plt
import torch
from scipy import optimize, special
from torch import nn
from torch.autograd import gradcheck, gradgradcheck

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, use_style
from groundup.sequences import Forecaster, sine_windows
from groundup.training import fit, predict

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# One link of the chain
# ---------------------
# On the way back from the loss, each operation :math:`y = f(x)` has one job. It is
# handed the gradient of the loss with respect to its output, and must hand on the
# gradient with respect to its input:
#
# .. math:: \frac{\partial\,\text{loss}}{\partial x} = \frac{\partial\,\text{loss}}{\partial y} \; f'(x).
#
# It needs to know nothing about the rest of the network. To add an operation, you write
# a subclass of ``torch.autograd.Function`` with three methods: one computes :math:`y`,
# one keeps what will be needed later, and one is this backward rule. For tanh,
# :math:`f'(x) = 1 - y^2`, so the thing to keep is the output.


class MyTanh(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return torch.tanh(x)  # autograd does not record what happens in here

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad_output):  # d loss/d y, with the shape of y
        (y,) = ctx.saved_tensors
        return grad_output * (1 - y**2)  # d loss/d x, with the shape of x


# %%
# The methods are static because one class serves every call. What belongs to a single
# call goes in its *context*, ``ctx``. Keep tensors there with ``save_for_backward``,
# and not as plain attributes: PyTorch can then free them after the backward pass, and
# complain if one has been changed in place. (You will also see ``forward(ctx, x)``
# doing the saving itself. That form works too, but not with ``torch.func``, the tools
# that :doc:`/lessons/under_the_hood/speed` introduces.)
#
# You never make an instance or call ``forward`` yourself. ``apply`` runs it, and enters
# your rule in autograd's record. To see the result we use ``torch.autograd.grad``. It
# does the work of ``backward()``, but returns the gradients in a tuple, one for each
# input that you name, and leaves ``.grad`` alone.

x = torch.tensor([0.0, 1.0, -2.0], requires_grad=True)
y = MyTanh.apply(x)
(ours,) = torch.autograd.grad(y.sum(), x)
(built_in,) = torch.autograd.grad(torch.tanh(x).sum(), x)

print("recorded as:", y.grad_fn.name())
print("ours:    ", *(f"{slope:.4f}" for slope in ours))
print("built in:", *(f"{slope:.4f}" for slope in built_in))

# %%
# The two agree, and the slope of {{ ours[1]:.2f }} at 1 is the one from
# :doc:`/lessons/first_steps/gradients`.
#
# .. check:: torch.allclose(ours, built_in) and abs(ours[1] - 0.42) < 1e-3
#
# Inside a real network
# ^^^^^^^^^^^^^^^^^^^^^
# Three numbers are a small test. The forecaster of
# :doc:`/lessons/architectures/sine_lstm` has a tanh between its LSTM and its head, and
# every gradient that reaches the LSTM passes through it. Let's put ours there.
# A function becomes a layer by being wrapped in a module.


class Layer(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


# %%
# Each run below starts from the same seed, so only the function differs.

train_x, train_y, val_x, val_y = sine_windows()


def train_with(function, steps=50):
    torch.manual_seed(0)
    model = Forecaster()
    model.activation = Layer(function)
    losses = fit(model, train_x, train_y, steps)
    return losses, mean_squared_error(predict(model, val_x), val_y)


built_in_losses, built_in_mse = train_with(torch.tanh)
our_losses, our_mse = train_with(MyTanh.apply)
print(f"validation MSE, built in: {built_in_mse:.6f}")
print(f"validation MSE, ours:     {our_mse:.6f}")

# %%
# The scores agree, and so do the training losses at all 50 steps, apart from rounding.
#
# .. check:: torch.allclose(our_losses, built_in_losses, rtol=1e-3) and our_mse < 0.004
#
# A falling loss proves nothing
# -----------------------------
# Usually there is no built-in rule to compare with, or you would not be writing one. It
# is tempting to train with the new rule and trust it if the loss falls. Here are two
# common slips. Each class inherits our ``forward``, and replaces only the rule.


class WrongSlope(MyTanh):
    @staticmethod
    def backward(ctx, grad_output):
        (y,) = ctx.saved_tensors
        return grad_output * (1 - y)  # the square is missing


class BrokenChain(MyTanh):
    @staticmethod
    def backward(ctx, grad_output):
        (y,) = ctx.saved_tensors
        return 1 - y**2  # the right slope, but grad_output is missing


# %%
slope_losses, slope_mse = train_with(WrongSlope.apply)
chain_losses, chain_mse = train_with(BrokenChain.apply)
print(f"validation MSE, wrong slope:  {slope_mse:.4f}")
print(f"validation MSE, broken chain: {chain_mse:.4f}")

steps = torch.arange(1, 51)
figure, axes = plt.subplots()
axes.semilogy(steps, built_in_losses, color=GREY, lw=5, alpha=0.4, label="built in")
axes.semilogy(steps, our_losses, color=BLUE, linewidth=1.2, label="our rule")
axes.semilogy(steps, slope_losses, "--", color=ORANGE, label="wrong slope")
axes.semilogy(steps, chain_losses, ":", color=ORANGE, label="broken chain")
axes.set(xlabel="step", ylabel="training loss")
axes.legend(loc="lower left")
plt.show()

# %%
# .. description:: Training loss over 50 steps for four backward rules. Ours lies
#    exactly on the built-in one. The rule with the wrong slope falls just as far. The
#    broken chain stays at the top.
#
# The wrong slope trains as well as the right one. It has the right sign, so the
# parameters still move roughly downhill, and it is nearly right wherever :math:`y` is
# small. In another network, or in a result that quotes the gradient itself, it could do
# harm that you would struggle to trace.
#
# .. check:: slope_mse < 1.3 * built_in_mse and not torch.allclose(slope_losses, built_in_losses, rtol=0.05)
#
# The broken chain learns nothing, yet it would have passed our first test. The gradient
# of ``y.sum()`` with respect to ``y`` is all ones, and so leaving it out changes
# nothing.
#
# .. check:: chain_mse > 0.4 and torch.allclose(torch.autograd.grad(BrokenChain.apply(x).sum(), x)[0], built_in)
#
# The proper test
# ^^^^^^^^^^^^^^^
# ``torch.autograd.gradcheck`` nudges each input by a millionth, watches how each output
# moves, and compares these finite differences with what your rule says. It needs no
# second rule, only your ``forward``. It does need float64: so small a nudge is mostly
# lost in float32's rounding, and a correct rule would fail.

points = torch.linspace(-2, 2, 9, dtype=torch.float64, requires_grad=True)
passed = {}
for rule in [MyTanh, WrongSlope, BrokenChain]:
    passed[rule.__name__] = gradcheck(rule.apply, (points,), raise_exception=False)
    print(f"{rule.__name__:12} passes: {passed[rule.__name__]}")

# %%
# It catches both slips. Without ``raise_exception=False``, a failure raises an error
# that lists the two sets of derivatives.
#
# .. check:: passed == {"MyTanh": True, "WrongSlope": False, "BrokenChain": False}
#
# A function from outside PyTorch
# -------------------------------
# Now a case with no built-in rule. You release a pendulum's bob from a height of
# :math:`h` = 1 m above its lowest point, and may pick the length :math:`L` of its rod.
# Which length gives the quickest swing? A long pendulum is slow. But a short one must
# start nearly upside down to reach that height, and that is slow too.
#
# The period is the one from :doc:`/lessons/pendulum/pendulum_period`, with the elliptic
# integral :math:`K`:
#
# .. math:: T = 4 \sqrt{L/g} \; K(m).
#
# A bob released at an angle :math:`\theta` is at the height
# :math:`h = L\,(1 - \cos\theta)`, and so
#
# .. math:: m = \sin^2(\theta/2) = \frac{h}{2L}.
#
# PyTorch has no :math:`K`, so we call ``scipy.special.ellipk``, and ask for
# :math:`dT/dL`.


def period(length, ellipk, height=1.0):
    return 4 * (length / 9.81) ** 0.5 * ellipk(height / (2 * length))  # seconds


length = torch.tensor(0.54, dtype=torch.float64, requires_grad=True)  # metres
refused = False
try:
    period(length, special.ellipk)
except RuntimeError as error:
    refused = True
    print(textwrap.fill(str(error), 40))

# %%
# SciPy works on NumPy arrays, which keep no record, and PyTorch refuses to lose the
# record silently. The message suggests ``detach``. Let's do as it says, and compare the
# result with a finite difference.
#
# .. check:: refused


def detached_ellipk(m):
    return torch.as_tensor(special.ellipk(m.detach().numpy()))


(detached_slope,) = torch.autograd.grad(period(length, detached_ellipk), length)
above, below = period(0.54 + 1e-6, special.ellipk), period(0.54 - 1e-6, special.ellipk)
true_slope = (above - below) / 2e-6
print(f"with detach:       {detached_slope:+.4f} s/m")
print(f"finite difference: {true_slope:+.4f} s/m")

# %%
# The error has gone, and the gradient has the wrong sign. The length enters the formula
# twice, and ``detach`` told autograd to treat :math:`K` as a constant. It dutifully
# differentiated the square root alone. The message's advice is meant for tensors on
# their way to a plot or a file.
#
# .. check:: detached_slope > 1 and true_slope < -1
#
# Supply the derivative
# ^^^^^^^^^^^^^^^^^^^^^
# Tables of integrals give the derivative of :math:`K` in terms of its sibling
# :math:`E`, which SciPy also has:
#
# .. math:: \frac{dK}{dm} = \frac{E(m) - (1 - m)\,K(m)}{2m\,(1 - m)}.
#
# The class has the same three parts as before. Autograd is switched off inside
# ``forward``, and normally inside ``backward`` too, so both may use NumPy, or a
# simulator, or anything else.


class EllipK(torch.autograd.Function):
    @staticmethod
    def forward(m):
        return torch.as_tensor(special.ellipk(m.numpy()))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0], output)

    @staticmethod
    def backward(ctx, grad_output):
        m, k = ctx.saved_tensors
        e = torch.as_tensor(special.ellipe(m.numpy()))
        return grad_output * (e - (1 - m) * k) / (2 * m * (1 - m))


# %%
# Test it first, and then use it.

some_m = torch.linspace(0.05, 0.95, 7, dtype=torch.float64, requires_grad=True)
ellipk_passes = gradcheck(EllipK.apply, (some_m,))
(our_slope,) = torch.autograd.grad(period(length, EllipK.apply), length)
print("passes gradcheck:", ellipk_passes)
print(f"dT/dL with our rule: {our_slope:+.4f} s/m")

# %%
# That is the finite difference's answer. We supplied only :math:`dK/dm`; autograd did
# the square root, the division and the product. With a gradient we can walk downhill to
# the quickest pendulum, and check the result with a SciPy search that uses no
# derivatives.
#
# .. check:: ellipk_passes and abs(our_slope - true_slope) < 1e-6

best = torch.tensor(0.54, dtype=torch.float64, requires_grad=True)
optimizer = torch.optim.SGD([best], lr=0.02)
for _ in range(100):
    optimizer.zero_grad()
    period(best, EllipK.apply).backward()
    optimizer.step()
best = best.item()

search = optimize.minimize_scalar(period, bounds=(0.51, 2), args=(special.ellipk,))
print(f"descent: L = {best:.4f} m, T = {period(best, special.ellipk):.4f} s")
print(f"SciPy:   L = {search.x:.4f} m, T = {search.fun:.4f} s")

# %%
# They agree. The quickest swing starts from
# {{ math.degrees(math.acos(1 - 1 / best)):.0f }}°, somewhat above the horizontal. The
# figure shows what each gradient claimed about the curve at our starting point.
#
# .. check:: abs(best - search.x) < 1e-4 and 110 < math.degrees(math.acos(1 - 1 / best)) < 118

lengths = torch.linspace(0.515, 1.0, 200).numpy()
start, reach = period(0.54, special.ellipk), torch.tensor([-0.025, 0.04])

figure, axes = plt.subplots()
axes.plot(lengths, period(lengths, special.ellipk), "--", color=INK, linewidth=1.3)
axes.plot(0.54 + reach, start + our_slope * reach, color=GREEN, linewidth=2.5)
axes.plot(0.54 + reach, start + detached_slope * reach, color=ORANGE, linewidth=2.5)
axes.plot([0.54, best], [start, search.fun], "o", color=INK, markersize=6)
axes.text(0.584, start + 0.04 * detached_slope, "slope with detach", color=ORANGE)
axes.text(0.52, 2.18, "slope with our rule", color=GREEN)
axes.text(best, search.fun + 0.025, "quickest", ha="center")
axes.text(1.0, 2.38, "exact period", ha="right")
axes.set(xlabel="length of the rod (m)", ylabel="period (s)", ylim=(2.15, 2.95))
plt.show()

# %%
# .. description:: The period against the rod's length: a valley with its lowest point
#    at {{ best:.2f }} m. At a point on its steep left side, the slope from our rule
#    touches the curve, falling to the right. The slope found with detach cuts across
#    the curve, rising to the right.
#
# Following the slope from ``detach`` would shorten the rod, and climb the wall on the
# left.
#
# Test the edges too
# ^^^^^^^^^^^^^^^^^^
# ``gradcheck`` vouches only for the points that you give it, in float64. Our rule
# divides by :math:`m`, and small swings have small :math:`m`. The series
# :math:`K = \frac{\pi}{2}(1 + m/4 + \ldots)` says that the slope at zero is
# :math:`\pi/8`. What does the rule say, in the float32 that a network would use?

small_m = torch.tensor([1e-2, 1e-4, 1e-6, 1e-8, 0.0], requires_grad=True)
(fragile,) = torch.autograd.grad(EllipK.apply(small_m).sum(), small_m)
for m, slope in zip(small_m.tolist(), fragile, strict=True):
    print(f"m = {m:.0e}: dK/dm = {slope:.4f}")
print(f"π/8 = {math.pi / 8:.4f}")

# %%
# The numerator is the difference of two nearly equal numbers, so it loses digits as
# :math:`m` shrinks, until none are left. At zero it is 0/0, and a single ``nan`` in a
# gradient spreads to every parameter upstream. The function is perfectly smooth there;
# the fault is in our formula. The same derivative can be written with no subtraction of
# near equals, as :math:`R_D(0, 1, 1 - m)/6`, where :math:`R_D` is another elliptic
# integral that SciPy provides.
#
# .. check:: fragile[-1].isnan() and abs(fragile[-2] - math.pi / 8) > 0.3


class SafeEllipK(EllipK):
    @staticmethod
    def backward(ctx, grad_output):
        m, _ = ctx.saved_tensors
        return grad_output * torch.as_tensor(special.elliprd(0, 1, 1 - m.numpy())) / 6


(safe,) = torch.autograd.grad(SafeEllipK.apply(small_m).sum(), small_m)
with_zero = torch.linspace(0, 0.99, 12, dtype=torch.float64, requires_grad=True)
safe_passes = gradcheck(SafeEllipK.apply, (with_zero,))
for m, slope in zip(small_m, safe, strict=True):
    print(f"m = {m:.0e}: dK/dm = {slope:.4f}")
print("gradcheck from m = 0 to 0.99:", safe_passes)

# %%
# Now the slopes settle on :math:`\pi/8`.
#
# .. check:: safe_passes and (safe[1:] - math.pi / 8).abs().max() < 1e-4
#
# One limit remains. A second derivative is found by differentiating the backward rule
# itself, and ``gradgradcheck`` tests that. It works for ``MyTanh``, whose rule is made
# of PyTorch operations. The rule of ``SafeEllipK`` calls SciPy, and meets the same
# refusal as before.

tanh_twice, ellipk_twice = gradgradcheck(MyTanh.apply, (points,)), False
try:
    ellipk_twice = gradgradcheck(SafeEllipK.apply, (some_m,))
except RuntimeError as error:
    print(textwrap.fill(str(error).split(". ")[0], 40))
print("MyTanh passes:    ", tanh_twice)
print("SafeEllipK passes:", ellipk_twice)

# %%
# Be glad of that error, and don't silence it with ``detach``. If you need the second
# derivative, make the slope a ``Function`` of its own. Or build the whole function from
# PyTorch operations, as :doc:`/lessons/pendulum/pendulum_physics` did for this very
# integral. Where that is possible it is the better way, since every derivative comes
# free and the code runs on any device.
#
# .. check:: tanh_twice and not ellipk_twice
#
# A rule that is false on purpose
# -------------------------------
# Suppose the forecaster's head must run on a tiny device, which can receive each of the
# 16 hidden values only as −1, 0 or 1. An LSTM's outputs lie between −1 and 1, so we
# need only replace the tanh with rounding. But rounding
# is a staircase, flat everywhere except at its jumps. Its true gradient is zero, and so
# nothing before it can learn.
#
# The **straight-through estimator** rounds on the way forward, and on the way back
# pretends that it did nothing. Seen from far enough away, a staircase is a ramp.


class RoundStraightThrough(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return torch.round(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass  # the rule needs nothing

    @staticmethod
    def backward(ctx, grad_output):
        return grad_output  # as if the slope were 1


# %%
honest_losses, honest_mse = train_with(torch.round, steps=150)
straight_losses, straight_mse = train_with(RoundStraightThrough.apply, steps=150)
print(f"validation MSE, true rule:  {honest_mse:.4f}")
print(f"validation MSE, false rule: {straight_mse:.4f}")

figure, axes = plt.subplots(figsize=(5.6, 3.1))
axes.semilogy(range(1, 151), honest_losses, "--", color=ORANGE)
axes.semilogy(range(1, 151), straight_losses, color=GREEN)
axes.text(150, 0.32, "the true gradient: zero", color=ORANGE, ha="right")
axes.text(150, 0.022, "straight through", color=GREEN, ha="right")
axes.set(xlabel="step", ylabel="training loss")
plt.show()

# %%
# .. description:: Training loss with rounding in the network. With the true gradient it
#    stays level at about 0.5. With the straight-through rule it falls, jaggedly, to
#    around 0.01.
#
# With the true rule, the untrained LSTM's small outputs all round to zero and stay
# there, and the head can learn only a constant. The false rule brings the MSE down
# {{ honest_mse / straight_mse:.0f }} times, with the rounding still in place, and this
# is a common way to train networks for low-precision hardware. Rounding still does
# harm. Without it the network did better with a third as many steps, and even
# repeating the last value beats the rounded network, with
# {{ mean_squared_error(val_x[:, -1], val_y):.4f }}.
#
# .. check:: honest_mse > 0.4 and built_in_mse < straight_mse < honest_mse / 15
# .. check:: mean_squared_error(val_x[:, -1], val_y) < straight_mse
#
# ``gradcheck`` fails this rule, as it should. When you depart from calculus on purpose,
# the only judge left is the validation error, against a run with the true rule.
#
# .. check:: not gradcheck(RoundStraightThrough.apply, (points + 0.1,), raise_exception=False)
#
# What to remember
# ----------------
# - A ``Function`` has a ``forward``, a ``setup_context`` that saves tensors, and a
#   ``backward`` that multiplies the incoming gradient by the local slope. Call it with
#   ``apply``.
# - ``detach`` in the middle of a formula removes a term from the gradient, with no
#   warning.
# - Wrong rules can train well. Test with ``gradcheck`` in float64, then try the edges
#   of the domain in the precision that you will use.
# - Write a rule only when you must: for outside code, for a formula that is more
#   accurate, or to change the gradient on purpose.
#
# Exercises
# ---------
# .. exercise:: Two inputs
#
# ``backward`` returns one gradient for each input of ``forward``, in the same order.
# Finish this function for the distance :math:`r = \sqrt{x^2 + y^2}`, where ``x`` and
# ``y`` have the same shape. At the origin the slope is undefined and the plain formula
# gives ``nan``, which ruins a run as soon as one prediction is exactly right. Return a
# gradient of zero there.
#
# .. hint:: Elsewhere the slopes are :math:`x/r` and :math:`y/r`. At the origin both
#    numerators are zero already, so you can replace :math:`r` by 1 with
#    ``torch.where``.


class Distance(torch.autograd.Function):
    @staticmethod
    def forward(x, y):
        return (x**2 + y**2).sqrt()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs, output)

    @staticmethod
    def backward(ctx, grad_output):
        x, y, r = ctx.saved_tensors
        # <solution>
        r = torch.where(r == 0, 1.0, r)
        return grad_output * x / r, grad_output * y / r
        # <wrong>
        # return grad_output * x / r, grad_output * y / r
        # </solution>


# %%
def check_distance():
    x = torch.tensor([3.0, -1.0, 0.0, 0.02], dtype=torch.float64, requires_grad=True)
    y = torch.tensor([4.0, 0.5, -2.0, 0.0], dtype=torch.float64, requires_grad=True)
    assert gradcheck(Distance.apply, (x, y), raise_exception=False), (
        "gradcheck fails: is each slope multiplied by grad_output, and x's first?"
    )
    x, y = (torch.tensor([0.0, side], requires_grad=True) for side in (3.0, 4.0))
    gradients = torch.autograd.grad(Distance.apply(x, y).sum(), (x, y))
    for name, gradient, slope in zip("xy", gradients, (0.6, 0.8), strict=True):
        case = f"for dr/d{name} at the origin and at (3, 4)"
        expect(gradient, torch.tensor([0.0, slope]), case)


grade(check_distance)

# %%
# .. solution::
#
# Autograd's own route passes through the square root, whose slope at zero is infinite,
# and then multiplies that by zero. Our rule treats the formula as one operation, and so
# can choose a sensible value at the one bad point. Zero is a good choice: the distance
# is already as small as it can be.

# %%
# .. exercise:: Differentiate a solver
#
# Kepler's equation, :math:`u - 0.5 \sin u = t`, gives an angle :math:`u` that locates a
# planet on its orbit at time :math:`t`. It can be solved only by iteration, and here
# SciPy does that. Write the backward rule. You do not need to know how the solver
# works.
#
# .. hint:: Differentiate both sides of the equation with respect to :math:`t`, and
#    solve for :math:`du/dt`.


class Kepler(torch.autograd.Function):
    @staticmethod
    def forward(times):
        def solve(t):
            return optimize.brentq(lambda u: u - 0.5 * math.sin(u) - t, t - 1, t + 1)

        return times.new_tensor([solve(t) for t in times.tolist()])

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx, grad_output):
        (u,) = ctx.saved_tensors
        # <solution>
        return grad_output / (1 - 0.5 * torch.cos(u))
        # <wrong>
        # return grad_output * (1 - 0.5 * torch.cos(u))
        # </solution>


# %%
def check_kepler():
    times = torch.tensor([0.3, 1.0, 2.5, -4.0], dtype=torch.float64, requires_grad=True)
    (slopes,) = torch.autograd.grad(Kepler.apply(times).sum(), times)
    nudged = (Kepler.apply(times + 1e-4) - Kepler.apply(times - 1e-4)) / 2e-4
    expect(slopes, nudged, "for du/dt at four times")
    assert gradcheck(Kepler.apply, (times,), raise_exception=False), (
        "the slope is right, but it must be multiplied by grad_output"
    )


grade(check_kepler)

# %%
# .. solution::
#
# Differentiating gives :math:`(1 - 0.5 \cos u)\,du/dt = 1`. The rule needs only the
# answer, however many iterations it took to find. This is *implicit differentiation*,
# and it lets you put a root finder, or any solver whose answer satisfies a smooth
# equation, inside a model.

# %%
# .. exercise:: A rule in one line
#
# The expression below uses no ``Function``. Predict its values and its gradient, then
# run the cell.
#
# .. hint:: Work out the value as if ``detach`` were not there, and the gradient as if
#    everything detached were a constant.

z = torch.tensor([-0.8, 0.3, 1.6], requires_grad=True)
result = z + (z.round() - z).detach()
result.sum().backward()
print("values:  ", result.detach())
print("gradient:", z.grad)

# %%
# .. solution::
#
# The values are rounded and the gradient is 1: it is the straight-through estimator
# again. The ``detach`` that spoiled the pendulum's gradient is here removing a term on
# purpose.
#
# .. check:: torch.allclose(result, z.round()) and z.grad.tolist() == [1, 1, 1]
