"""
Would a GPU help?
=================

Moving a model to a graphics card takes three lines. Will it get the same answers, and will
it get them sooner? The same to rounding, but sooner only if its time goes on arithmetic,
and you can find that out on a laptop.

.. cover::

You need no GPU for this lesson. Its code uses one if it finds one, and this page was made
on the device "{{ device.type }}". We have tested it only on a CPU, and not on NVIDIA's or
Apple's GPUs, so we quote no timings for them. We check each result against the same
calculation in ``float64`` on the CPU.

:You will learn to: write code that runs on any device, test it without a GPU, train in
   mixed precision, and time work on a GPU
:Read first: :doc:`/lessons/first_steps/tensors` and :doc:`/lessons/under_the_hood/speed`
:Reading time: 35 minutes
"""

import copy
import statistics
import textwrap
import time

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, rms_error
from groundup.pendulum import exact_period, measure_pendulum
from groundup.plotting import BLUE, GREEN, INK, ORANGE, SHADE, use_style
from groundup.scaling import ScaledModel, Standardizer
from groundup.training import predict

# sphinx_gallery_thumbnail_number = 2
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# Choose the device once
# ----------------------
# Every tensor lives on a device: in the computer's main memory, where the CPU works on
# it, or in the memory of an accelerator. The usual accelerator is a **GPU**, a graphics
# processor, which has thousands of simple cores that all do the same operation on different
# numbers. PyTorch calls NVIDIA's ``cuda`` and Apple's ``mps``. Choose the device in one
# place, and name no device anywhere else.

cpu = torch.device("cpu")
device = torch.accelerator.current_accelerator(check_available=True) or cpu
print("this run uses:", device.type)

# %%
# If that says ``cpu`` on a machine with an NVIDIA card, you probably have the CPU-only build
# of PyTorch, which is the one that :doc:`/setup` installs.
#
# Move the model, and move the data
# ---------------------------------
# An operation runs where its tensors are, and they must all be in the same place. PyTorch
# leaves the moving to you, because copying is slow. The three numbered lines below are all
# that it takes: the model goes over, the data go over, and the result comes back, since
# NumPy and Matplotlib can read only main memory.
#
# We train the model of :doc:`/lessons/pendulum/pendulum_period`. Ignore ``dtype`` and
# ``autocast`` for now; with these defaults they do nothing.

train_x, train_y, _, _ = measure_pendulum()
network = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))
untrained = ScaledModel(network, Standardizer(train_x), Standardizer(train_y))
questions = torch.linspace(5, 120, 461).unsqueeze(1)  # every quarter of a degree


def learn_periods(device, dtype=torch.float32, mixed=False):
    model = copy.deepcopy(untrained).to(device, dtype)  # 1. the model
    data = train_x, train_y, questions
    x, y, asked = (tensor.to(device, dtype) for tensor in data)  # 2. the data
    x, y = model.scale_x(x), model.scale_y(y)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)  # made after the move
    model.train()
    for _ in range(400):
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss = mean_squared_error(model.network(x), y)
        loss.backward()
        optimizer.step()
    with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
        return predict(model, asked).cpu().double()  # 3. bring the answers back


# %%
# Mind one difference: ``to`` changes a *model* in place, but leaves a *tensor* where it was
# and returns the moved one. A line that says only ``x.to(device)`` does nothing for ``x``.
#
# Each run copies the same untrained model, which was made on the CPU. That matters, since a
# GPU has its own random generator and draws other numbers from the same seed. Now compare a
# ``float32`` run on our device with the most precise run that we can make, ``float64`` on
# the CPU. We print rms differences.

reference = learn_periods(cpu, torch.float64)
on_device = learn_periods(device)

own_error = rms_error(reference, exact_period(questions.double()))
device_gap = rms_error(on_device, reference)
print(f"float64 against exact:   {own_error:.4f} s")
print(f"float32 against float64: {device_gap:.0e} s")

# %%
# After 400 steps the two differ by rounding, far below the model's own error. Expect no more
# than that between devices: they add numbers in different orders, and in a long run such
# differences can grow until they are as large as those between seeds. Keep ``float64`` for
# checks on the CPU. Most GPUs are slow at it, and ``mps`` does not have it at all.
#
# .. check:: own_error < 0.01 and device_gap < 1e-5
#
# The tensor that stayed behind
# -----------------------------
# The commonest GPU error cannot happen on a CPU, where everything is in one place. So it
# tends to appear on the day that you get time on someone else's machine. You can find it
# earlier with ``meta``, a pretend device that every PyTorch has. Its tensors have shapes and
# dtypes but no values, and they refuse to mix with the CPU's, as a GPU's do.


class Centred(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.mean = rows.mean(dim=0)
        self.layer = nn.Linear(1, 1)

    def forward(self, x):
        return self.layer(x - self.mean)


centred = Centred(train_x).to("meta")
print("weight on", centred.layer.weight.device, "but mean on", centred.mean.device)
try:
    centred(train_x.to("meta"))
except RuntimeError as error:
    complaint = str(error).splitlines()[0]
print(textwrap.fill(complaint, 40))

# %%
# ``to`` moves parameters and buffers, and ``self.mean`` is neither: it is a plain attribute,
# which the module knows nothing about. On an NVIDIA card the message reads "Expected all
# tensors to be on the same device". The fix is the one that also gets the tensor saved in
# the ``state_dict``. Make it a buffer, as ``Standardizer`` does.
#
# .. check:: complaint != "" and centred.mean.device.type == "cpu" and centred.layer.weight.is_meta


class Centred(nn.Module):
    def __init__(self, rows):
        super().__init__()
        self.mean = nn.Buffer(rows.mean(dim=0))
        self.layer = nn.Linear(1, 1)

    def forward(self, x):
        return self.layer(x - self.mean)


rehearsal = Centred(train_x).to("meta")(train_x.to("meta"))
print("result on", rehearsal.device, "with shape", tuple(rehearsal.shape))

# %%
# The rehearsal has limits. With no values it cannot run ``.item()`` or an ``if`` on a tensor,
# and not every operation checks its devices there. (In arithmetic, a CPU tensor with no
# dimensions counts as a plain number, and any device accepts it.) Three more habits cover
# the rest:
#
# .. check:: rehearsal.is_meta and rehearsal.shape == (160, 1)
# .. check:: (rehearsal - torch.tensor(1.0)).is_meta
#
# - A tensor made inside ``forward`` is born on the CPU unless you say otherwise. Write
#   ``torch.zeros(n, device=x.device)``.
# - When the data don't fit on the GPU, leave the ``Dataset`` on the CPU and move each batch
#   inside the loop.
# - A saved tensor remembers its device. To open a GPU's checkpoint on a laptop, use
#   ``torch.load(path, map_location="cpu")``.
#
# Half the bits
# -------------
# Recent GPUs multiply matrices many times faster in 16-bit numbers, which also take half the
# memory. A floating-point number divides its bits between digits and range, and the two
# 16-bit kinds divide them differently.
# The table gives the step from 1 to the next
# number, the smallest number that still has all its digits (called *normal*), and the largest.

print("dtype       step  smallest  largest")
for dtype in [torch.float32, torch.float16, torch.bfloat16]:
    facts, name = torch.finfo(dtype), str(dtype).removeprefix("torch.")
    print(f"{name:8} {facts.eps:7.1e}  {facts.tiny:8.1e}  {facts.max:7.1e}")

# %%
# ``float16`` holds about three digits, and nothing above {{ torch.finfo(torch.float16).max:,.0f }}.
# ``bfloat16`` has the whole range of ``float32``, and little more than two digits. Neural
# networks are said to tolerate noise, so let's convert everything and see.

all_half = learn_periods(device, torch.bfloat16)
half_gap = rms_error(all_half, reference)
print(f"bfloat16 against float64: {half_gap:.4f} s")
print(f"{len(questions)} questions, {len(all_half.unique())} different answers")

weight = torch.tensor(1.0, dtype=torch.bfloat16)
print("in bfloat16, 1 + 0.003 =", (weight + 0.003).item())

# %%
# The rounding now costs more than the model's own error did, and two things are to blame.
# Between 2 s and 4 s, ``bfloat16`` has only one number in every :math:`1/64` s, which is coarser
# than the 0.01 s noise of the measurements. And a small update to a large weight is
# rounded away altogether, so that weight stops learning.
#
# .. check:: half_gap > own_error and len(all_half.unique()) < 60
# .. check:: (all_half[all_half >= 2] * 64 % 1 == 0).all() and weight + 0.003 == 1
#
# The remedy is **mixed precision**: keep the parameters, their updates and the data in
# ``float32``, and use 16 bits only for the operations that gain from it. Inside
# ``torch.autocast``, PyTorch converts the inputs of matrix products and convolutions as it
# meets them. Look back at ``learn_periods``: the block holds the forward pass and the loss,
# while ``backward`` and the step stay outside. To watch it work, we give the first layer a
# forward hook, as in :doc:`/lessons/training/deep_networks`.

dtypes_seen = set()


def note_dtypes(layer, inputs, output):
    dtypes_seen.add((layer.weight.dtype, output.dtype))


with network[0].register_forward_hook(note_dtypes):  # a copy keeps the hook
    mixed_answers = learn_periods(device, mixed=True)
for weight_dtype, output_dtype in dtypes_seen:
    print(f"weights in {weight_dtype}\noutput in  {output_dtype}")

mixed_gap = rms_error(mixed_answers, reference)
print(f"mixed against float64: {mixed_gap:.4f} s")

# %%
# In every pass the layer kept its weights in 32 bits and answered in 16. Here are the three
# models' answers for the smaller swings.
#
# .. check:: dtypes_seen == {(torch.float32, torch.bfloat16)}

near = questions[:, 0] <= 60
angles = questions[near]
figure, axes = plt.subplots()
axes.plot(angles, all_half[near], color=ORANGE, label="all in bfloat16")
axes.plot(angles, mixed_answers[near], color=GREEN, linewidth=4, label="mixed")
axes.plot(angles, reference[near], "--", color=INK, linewidth=1, label="float64")
axes.set(xlabel="amplitude (°)", ylabel="predicted period (s)")
axes.legend()
plt.show()

# %%
# .. description:: Predicted period from 5° to 60°. The model that is all in bfloat16 answers in
#    a coarse staircase. The mixed-precision model stays close to the smooth float64 curve.
#
# Mixed precision is {{ half_gap / mixed_gap:.0f }} times closer to the reference. It is not free,
# for ``float32`` was closer still, but it now costs less than the model's own error. Part of the
# credit goes to standardizing: the network's 16-bit output only has to tell the periods apart,
# and the mean of {{ train_y.mean():.1f }} s is added back in ``float32``.
#
# .. check:: device_gap < mixed_gap < 0.5 * half_gap and mixed_gap < own_error
#
# Older cards: float16 can lose a gradient
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# Some cards are fast only in ``float16``, and its short range brings a new failure. Below
# its smallest normal number a gradient loses digits, and below about :math:`3 \times 10^{-8}`
# it rounds to zero. ``torch.amp.GradScaler`` multiplies the
# loss by a large factor, which multiplies every gradient, and divides them again in
# ``float32``. Here is a loss whose gradient is exactly :math:`10^{-8}`, with and without it.

tiny_gradients = {}
for scaling in [False, True]:
    layer = nn.Linear(1, 1)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu", enabled=scaling)  # on a GPU, device.type
    with torch.autocast("cpu", torch.float16):
        loss = 1e-8 * layer(torch.ones(1, 1)).float().sum()
    scaler.scale(loss).backward()  # in place of loss.backward()
    scaler.step(optimizer)  # in place of optimizer.step(); divides the gradients first
    scaler.update()  # adjusts the factor for the next step
    tiny_gradients[scaling] = layer.weight.grad.item()
    print(f"with scaling {scaling}: gradient {tiny_gradients[scaling]:.2e}")

# %%
# Without the scaler the gradient is lost, and no error is raised. If the factor is ever so
# large that a gradient overflows, the scaler skips that step and lowers it. ``bfloat16`` needs
# none of this, so prefer it where your hardware has it.
#
# .. check:: tiny_gradients[False] == 0 and abs(tiny_gradients[True] / 1e-8 - 1) < 0.01
#
# Wait before you read the clock
# ------------------------------
# A GPU works **asynchronously**. Python puts each operation in a queue and carries on, without
# waiting for the result. So the timer of :doc:`/lessons/under_the_hood/speed` would time only
# the queueing. To **synchronize** is to wait until the queue is empty.


def wait_for(device):
    if device.type != "cpu":
        torch.accelerator.synchronize()


matrix = torch.randn(2048, 2048).to(device)
for _ in range(2):  # the first time round is the warm-up
    wait_for(device)
    start = time.perf_counter()
    product = matrix @ matrix
    returned = time.perf_counter() - start
    wait_for(device)
    finished = time.perf_counter() - start

# Timings differ from run to run.
print(f"Python carried on after {returned * 1000:.3f} ms")
print(f"product ready after     {finished * 1000:.3f} ms")

# %%
# On a CPU the two are all but the same. On a GPU the first is only the time to queue the operation, however
# large the matrix, and reporting it is the usual way to claim an impossible speed-up.
#
# Anything that needs a value waits too: ``.item()``, ``.cpu()``, ``print`` and an ``if`` on a
# tensor. That keeps your results right, but each wait lets the GPU run out of work. Our
# ``train_step`` reads the loss in every step, and ``learn_periods`` never does.
#
# When a GPU is slower
# --------------------
# Now we can time a device properly. We take one training step, on 256 rows, for networks with two
# hidden layers of growing width. Doubling the width makes about four times the arithmetic,
# in the same number of operations.


def step_time(device, width, rows=256, mixed=False, repeats=5):
    """Return the median time of one training step, in milliseconds."""
    layers = nn.Linear(1, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
    model = nn.Sequential(*layers, nn.Linear(width, 1)).to(device)
    x, y = torch.randn(2, rows, 1).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed):
            loss = mean_squared_error(model(x), y)
        loss.backward()
        optimizer.step()
        wait_for(device)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[2:])  # without the warm-up


# %%
# On a machine with a GPU this table has a second column of times.

widths = [16, 32, 64, 128, 256, 512, 1024, 2048]
racers = [cpu] if device == cpu else [cpu, device]
times = {racer: [step_time(racer, width) for width in widths] for racer in racers}

# Timings differ from run to run.
print("width", *(f"{racer.type:>7} (ms)" for racer in racers))
for row, width in enumerate(widths):
    print(f"{width:5}", *(f"{times[racer][row]:12.2f}" for racer in racers))

# %%
# Even the CPU's column alone answers our question. At the smallest widths the time hardly depends
# on the width, so it is nearly all overhead. Let's draw that as a floor.

floor = min(times[cpu])
figure, axes = plt.subplots()
axes.fill_between(widths, floor, times[cpu], color=SHADE)
axes.axhline(floor, color=INK, linestyle=":", linewidth=1)
for racer, style, colour in zip(racers, ["o-", "s-"], [BLUE, GREEN], strict=False):
    axes.loglog(widths, times[racer], style, color=colour)
    axes.text(2300, times[racer][-1], racer.type, color=colour, va="center")
axes.text(1950, 1.3 * floor, "arithmetic:\na GPU can shrink this", ha="right")
axes.text(1950, 0.8 * floor, "overhead: it cannot shrink this", ha="right", va="top")
axes.set_xticks(widths, labels=widths)
axes.set_xticks([], minor=True)
axes.set(xlim=(14, 3600), ylim=(floor / 3, None))
axes.set(xlabel="width of the hidden layers", ylabel="time for one step (ms)")
plt.show()

# %%
# .. description:: Time for one training step against width, on logarithmic axes. On the CPU it
#    starts on a dotted floor, marked as overhead, and then climbs steeply. The shaded gap
#    between the floor and the curve is marked as arithmetic, which a GPU can shrink.
#
# A GPU can remove only the shaded part. The overhead is paid by Python and PyTorch, on the CPU,
# wherever the tensors are. A GPU adds to it, because each kernel must be sent to the card and each
# batch copied there. (On an NVIDIA card Adam wins a little back, by handling all its tensors
# in each call.) So on the left of the figure, where most networks of this course live, a GPU
# has little to gain and can easily be slower. On the right nearly all the time is arithmetic, and
# that is what a GPU was built for.
#
# This gives you a test that needs no GPU. Time a step of your own model, and again with a tenth of
# the rows and a tenth of the width. If the time hardly falls, look to
# :doc:`/lessons/under_the_hood/speed` and not to new hardware. And be fair when you do race a GPU:
# our CPU has been held to one thread, and ``torch.set_num_threads`` will give it more. Try
# ``step_time`` with ``mixed=True`` as well.
# It adds conversions, so it too pays only where arithmetic dominates.
#
# What to remember
# ----------------
# - Choose the device in one place. Move the model and the data to it, and bring results back
#   with ``.cpu()``.
# - Keep a module's tensors as parameters or buffers, and make new ones on the input's device.
#   Rehearse on ``meta``.
# - For 16 bits, leave the model in ``float32`` and use ``torch.autocast``, with a ``GradScaler``
#   if the type is ``float16``. Check the result against full precision.
# - A GPU speeds up arithmetic, and not overhead. Synchronize, and time your own model on each device.
#
# Exercises
# ---------
# .. exercise:: Make it portable
#
# This layer weights each value of a window by how recent it is, and adds them up. It works on
# the CPU and nowhere else. Find the two tensors that stay behind. The checker rehearses on
# ``meta``.
#
# .. hint:: One is made in ``__init__`` and one in ``forward``, and they need different fixes.


class FadingSum(nn.Module):
    """(rows, time) -> (rows,). The last value counts fully, older ones less."""

    def __init__(self, fade):
        super().__init__()
        # <solution>
        self.fade = nn.Buffer(torch.tensor([fade]))
        # <starter>
        # self.fade = torch.tensor([fade])
        # </solution>

    def forward(self, windows):
        # <solution>
        age = torch.arange(windows.shape[1], device=windows.device).flip(0)
        # <starter>
        # age = torch.arange(windows.shape[1]).flip(0)
        # <wrong>
        # age = torch.arange(windows.shape[1]).flip(0)
        # age.to(windows.device)
        # </solution>
        return (windows * self.fade**age).sum(dim=1)


# %%
def check_fading_sum():
    for fade, length in [(0.5, 4), (0.9, 12)]:
        windows, expected = torch.randn(3, length), torch.zeros(3)
        for column in windows.T:
            expected = fade * expected + column
        expect(FadingSum(fade)(windows), expected, f"on the CPU, with fade {fade}")
        layer = FadingSum(fade).to("meta")
        try:
            result = layer(windows.to("meta"))
        except RuntimeError:
            left = [name for name, v in vars(layer).items() if torch.is_tensor(v)]
            culprit = f"self.{left[0]}" if left else "a tensor made in forward"
            raise AssertionError(f"on meta, {culprit} is still on the CPU") from None
        assert result.is_meta and result.shape == (3,), "answer on the input's device"


grade(check_fading_sum)

# %%
# .. solution::
#
# What the module keeps becomes a buffer, and what it makes on the spot takes the input's device.
# Neither fix names a device, so the layer works on hardware that you have never seen.

# %%
# .. exercise:: Count to a thousand
#
# A training loop often keeps a running total of its losses. This one adds 1 to a total, a
# thousand times, in each of three types. Predict the three totals.
#
# .. hint:: The table of dtypes gives the step from 1 to the next number. It doubles each time the
#    number doubles. When does it become 2?

totals = {}
for dtype in [torch.float32, torch.float16, torch.bfloat16]:
    total = torch.zeros((), dtype=dtype)
    for _ in range(1000):
        total += 1
    totals[dtype] = total.item()
    print(f"{dtype}: {total.item():.0f}")

# %%
# .. solution::
#
# ``bfloat16`` sticks at {{ totals[torch.bfloat16]:.0f }}. The next number that it has is 258, and
# 257 rounds back down every time. ``float16`` reaches a thousand, but would stick at 2,048. A parameter
# is a running total too, of all its updates, which is why mixed precision keeps it in ``float32``.
#
# .. check:: list(totals.values()) == [1000, 1000, 256]
# .. check:: torch.tensor(2048, dtype=torch.float16) + 1 == 2048 and totals[torch.float16] < 2048
