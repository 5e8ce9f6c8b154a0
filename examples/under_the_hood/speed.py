"""
Where does the time go?
=======================

What makes a small network slow? Often it is the fixed cost of each call to PyTorch,
more than the arithmetic. The way to speed it up is to make fewer calls that each do
more, and then to check that the answers have not changed.

.. cover::

We will time things honestly, find out where the time goes, and remove it in four ways.
Every fast version must give the same answer as the plain loop that it replaces. The
timings on this page come from the machine that built it, and yours will differ. The
counts of operations that explain them do not depend on a clock.

:You will learn to: time code, read the profiler, replace loops with batches and ``vmap``,
   use a fused optimizer, and decide whether compiling will pay
:Read first: :doc:`/lessons/pendulum/pendulum_physics`,
   :doc:`/lessons/training/optimizers` and :doc:`/lessons/under_the_hood/export`
:Reading time: 35 minutes
"""

import copy
import os
import statistics
import sys  # for the checker of an exercise
import time
from collections import Counter

import matplotlib.pyplot as plt
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error
from groundup.pendulum import exact_period, measure_pendulum
from groundup.plotting import BLUE, GREY, ORANGE, use_style
from groundup.scaling import Standardizer
from groundup.training import fit, predict, train_step

os.environ["KINETO_LOG_LEVEL"] = "6"  # the profiler would log each start and stop
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# One timing is not a measurement
# -------------------------------
# Our subject is the network of :doc:`/lessons/pendulum/pendulum_period`, on its
# standardized rows. How long does one training step take? The obvious way to find out is
# to read a clock before and after. Let's do that five times.


def new_network():
    return nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))


degrees, seconds, _, _ = measure_pendulum()
x, y = Standardizer(degrees)(degrees), Standardizer(seconds)(seconds)  # (160, 1) each
network = new_network()
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)

# Timings differ from run to run.
for step in range(1, 6):
    start = time.perf_counter()
    train_step(network, optimizer, x, y)
    print(f"step {step}: {(time.perf_counter() - start) * 1e6:.0f} µs")

# %%
# A microsecond, µs, is a millionth of a second. The five steps did the same arithmetic,
# so compare the first with the last. A first call pays for things that happen once: code
# is loaded, memory is claimed, and Adam creates its running averages. Any call may also be
# interrupted by another program, which can make it slower but never faster.
#
# So *warm up* with a few calls that you don't count, repeat, and take the median, which
# ignores the occasional interruption. ``torch.utils.benchmark.Timer`` is a more elaborate
# version of this function.


def microseconds(function, *arguments, repeats=15):
    for _ in range(2):  # warm up
        function(*arguments)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


# Timings differ from run to run.
for _ in range(3):
    print(f"one step: {microseconds(train_step, network, optimizer, x, y):.0f} µs")

# %%
# The spread of these three is the uncertainty of our timing. Don't believe in a
# speed-up that is smaller.
#
# Ask once, for all the rows
# --------------------------
# Here are two ways to get the network's answers to 1,000 questions. The first is how most
# of us would write it in plain Python. The second hands over the whole table, and
# replacing the first with it is called **vectorizing**. Before timing a rewrite, check that
# it computes the same thing.


@torch.no_grad()
def row_by_row(rows):
    return torch.stack([network(row) for row in rows])


@torch.no_grad()
def all_at_once(rows):
    return network(rows)


network.eval()
questions = torch.randn(1000, 1)
batch_gap = (row_by_row(questions) - all_at_once(questions)).abs().max()
print(f"largest difference: {batch_gap:.0e}")

# %%
# They agree to the rounding of ``float32``. A batch may add its numbers in another order,
# so we don't ask for more. Now time both, for tables of many sizes.
#
# .. check:: batch_gap < 1e-5

sizes = [1, 3, 10, 30, 100, 300, 1000, 3000]
loop_times, batch_times = [], []
for size in sizes:
    rows = torch.randn(size, 1)
    loop_times.append(microseconds(row_by_row, rows, repeats=3))
    batch_times.append(microseconds(all_at_once, rows))

# Timings differ from run to run.
print("rows  loop (µs)  batch (µs)  ratio")
for size, loop, batch in zip(sizes, loop_times, batch_times, strict=True):
    print(f"{size:4}  {loop:9.0f}  {batch:10.0f}  {loop / batch:5.1f}")

# %%
# On logarithmic axes, a time that is proportional to the number of rows is a straight,
# rising line, and a time that does not depend on it is flat.

figure, axes = plt.subplots()
axes.loglog(sizes, loop_times, "s-", color=ORANGE)
axes.loglog(sizes, batch_times, "o-", color=BLUE)
overhead = min(batch_times)
axes.axhline(overhead, color=GREY, linestyle=":", linewidth=1)
axes.text(3800, loop_times[-1], "row by row", color=ORANGE, va="center")
axes.text(3800, batch_times[-1], "all at once", color=BLUE, va="center")
axes.text(30000, 1.15 * overhead, "the cost of asking", color=GREY, ha="right")
axes.set(xlim=(0.7, 32000), xlabel="rows", ylabel="time for all the rows (µs)")
plt.show()

# %%
# .. description:: Time against number of rows, on logarithmic axes. Row by row, the time
#    rises in proportion to the rows from the start. All at once, it stays almost flat for the
#    first tens of rows, and then rises far below the other line.
#
# The blue curve starts flat: ten rows cost hardly more than one. Each operation has a
# fixed cost, its **overhead**, in which Python makes the call, and PyTorch checks the
# shapes, picks the routine for this dtype and finds memory for the result. That
# routine, the code that does the arithmetic, is called a **compute kernel**, or just
# kernel. It is a different thing from the kernel of a convolution. Roughly,
#
# .. math:: \text{time} = \text{calls} \times \text{overhead} + \text{arithmetic}.
#
# The loop pays the overhead for every row. The batch pays it once, and its curve turns
# upwards only when the arithmetic has grown to match. Which part of the curve you are on
# decides what will help. On the flat part, make fewer calls; a smaller network would gain
# you nothing. On the rising part, only less arithmetic or faster hardware will do.
#
# Ask the profiler
# ----------------
# In a longer program you can't time every line. A **profiler** records each operation as
# it runs. Operations call other operations, so we keep only the outermost ones, which are
# those that our code asked for. Their names start with ``aten::``, after PyTorch's library
# of tensor operations.


def operations(function, *arguments):
    on_cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=on_cpu, acc_events=True) as profiler:
        function(*arguments)

    def is_operation(event):
        return event is not None and event.name.startswith("aten::")

    events = filter(is_operation, profiler.events())
    return [event for event in events if not is_operation(event.cpu_parent)]


looped = operations(row_by_row, questions[:100])
batched = operations(all_at_once, questions[:100])
for name, events in [("row by row", looped), ("all at once", batched)]:
    counts = Counter(event.name.removeprefix("aten::") for event in events)
    print(f"{name}:", *(f"{n:5} {kind}" for kind, n in counts.most_common()), sep="\n")

# %%
# For 100 rows the loop asks for {{ len(looped) }} operations and the batch for
# {{ len(batched) }}, one for each layer. Hundreds of calls to one small operation are the
# mark of a loop that wants vectorizing.
#
# .. check:: len(batched) == 3 and len(looped) >= 300
#
# Now the training step. ``record_function`` gives a stretch of code a name, under which
# the profiler records its time. Again we repeat and take the median.

label = torch.profiler.record_function
on_cpu = [torch.profiler.ProfilerActivity.CPU]
network.train()
with torch.profiler.profile(activities=on_cpu, acc_events=True) as profiler:
    for _ in range(20):
        optimizer.zero_grad()
        with label("forward"):
            loss = mean_squared_error(network(x), y)
        with label("backward"):
            loss.backward()
        with label("update"):
            optimizer.step()

# Timings differ from run to run.
for part in ["forward", "backward", "update"]:
    times = [event.cpu_time_total for event in profiler.events() if event.name == part]
    print(f"{part:8} {statistics.median(times):5.0f} µs a step")

# %%
# Recording has a cost of its own, so use the profiler to see where the time goes and
# ``microseconds`` to see how much there is. Look at the time of the update. It changes 193
# numbers, once each, whereas the forward pass works out {{ len(x) * 64:, }} values of tanh. If
# arithmetic were all that counted, the update would take almost no time. What it does take is
# overhead.
#
# To list every operation, slowest first, you can run:
#
# .. code-block:: python
#
#    totals = profiler.key_averages()
#    print(totals.table(sort_by="self_cpu_time_total"))
#
# Fuse the optimizer
# ------------------
# On a CPU, Adam goes through the parameter tensors in a Python loop, and applies its
# formula to each, one small operation at a time. To **fuse** operations is to do them all in
# one kernel. Adam, AdamW and SGD come with fused versions, which take one more argument.
# We train two copies of one network for 100 steps.

start_network, trained, update_counts = new_network(), {}, {}
# Timings differ from run to run.
for name, fused in [("plain", False), ("fused", True)]:
    twin = copy.deepcopy(start_network)
    adam = torch.optim.Adam(twin.parameters(), lr=0.01, fused=fused)
    for _ in range(100):
        train_step(twin, adam, x, y)
    trained[name] = predict(twin, x)
    update_counts[name] = len(operations(adam.step))
    whole_step = microseconds(train_step, twin, adam, x, y, repeats=100)
    print(f"{name}: {update_counts[name]:2} operations, step {whole_step:.0f} µs")

fused_gap = (trained["plain"] - trained["fused"]).abs().max()
print(f"predictions differ by {fused_gap:.0e}")

# %%
# The update shrank from {{ update_counts["plain"] }} operations to {{ update_counts["fused"] }},
# and the network learned the same thing. Notice that we timed the whole step. Speeding up a
# part can save no more than that part took: make a third of a program infinitely fast, and
# two thirds of the wait remain.
#
# .. check:: update_counts["plain"] > 5 * update_counts["fused"] and fused_gap < 1e-4
# .. check:: mean_squared_error(trained["fused"], y) < 0.05
#
# Faster, and wrong
# -----------------
# Our network's layers are made to treat each row separately. Your own functions may not
# be. This one takes a *trace*, here 50 readings of one pendulum's angle over four seconds,
# and rescales it so that its peak is 1. It also accepts a whole table of traces.


def rescale(trace):
    return trace / trace.abs().max()


moments = torch.linspace(0, 4, 50)  # s
traces = degrees * torch.cos(2 * torch.pi * moments / seconds)  # (160, 50)
by_loop = torch.stack([rescale(trace) for trace in traces])
by_table = rescale(traces)

print("shapes:", tuple(by_loop.shape), "and", tuple(by_table.shape))
print(f"largest difference: {(by_table - by_loop).abs().max():.2f}")

# %%
# The shape is right and the numbers are wrong. Given the table, ``max()`` found the one
# largest angle in all 160 traces. Every ``sum``, ``mean`` or ``max`` without a ``dim`` sets
# this trap, and only the comparison with the loop reveals it.
#
# .. check:: by_table.shape == by_loop.shape and (by_table - by_loop).abs().max() > 0.9
#
# You could rewrite the function with ``amax(dim=1, keepdim=True)``. Or let PyTorch do it:
# ``torch.vmap``, the *vectorizing map*, turns a function of one row into a function of
# many. Your code sees the shape of one row, while each operation underneath runs on all.


def rescale_by_loop(traces):
    return torch.stack([rescale(trace) for trace in traces])


rescale_by_vmap = torch.vmap(rescale)
vmap_gap = (rescale_by_vmap(traces) - by_loop).abs().max()

# Timings differ from run to run.
print(f"largest difference: {vmap_gap:.2f}")
print(f"loop: {microseconds(rescale_by_loop, traces):.0f} µs")
print(f"vmap: {microseconds(rescale_by_vmap, traces):.0f} µs")

# %%
# That is the loop's answer, in {{ len(operations(rescale_by_vmap, traces)) }} operations
# instead of {{ len(operations(rescale_by_loop, traces)) }}, and ``rescale`` is as we wrote it.
#
# .. check:: vmap_gap < 1e-6
# .. check:: 20 * len(operations(rescale_by_vmap, traces)) < len(operations(rescale_by_loop, traces))
#
# Many networks at once
# ^^^^^^^^^^^^^^^^^^^^^
# The loop need not be over rows. In :doc:`/lessons/evaluation/uncertainty` we trained
# several networks, one after another, and in :doc:`/lessons/first_steps/hello_world` we
# stacked them by hand. ``vmap`` can map over their parameters instead, with the help of
# two functions. ``stack_module_state`` stacks the matching tensors of all the networks
# along a new first dimension, and ``functional_call`` runs a network with parameters
# that you supply in place of its own.


def fit_together(networks, steps):
    parameters, _ = torch.func.stack_module_state(networks)  # copies; no buffers here

    def loss_of_one(parameters):
        prediction = torch.func.functional_call(networks[0], parameters, x)
        return mean_squared_error(prediction, y)

    adam = torch.optim.Adam(parameters.values(), lr=0.01)
    for _ in range(steps):
        adam.zero_grad()
        losses = torch.vmap(loss_of_one)(parameters)  # (networks,)
        losses.sum().backward()  # each network's gradient comes from its own term
        adam.step()
    return losses.detach()


# %%
# To check it, train the same ten networks separately.


def fit_in_turn(networks, steps):
    return torch.stack([fit(copy.deepcopy(one), x, y, steps)[-1] for one in networks])


ten = [new_network() for _ in range(10)]
in_turn, together = fit_in_turn(ten, 30), fit_together(ten, 30)

# Timings differ from run to run.
for name, way, losses in [
    ("in turn: ", fit_in_turn, in_turn),
    ("together:", fit_together, together),
]:
    first_three = " ".join(f"{loss:.4f}" for loss in losses[:3])
    took = microseconds(way, ten, 30, repeats=3) / 1000
    print(f"{name} {took:.0f} ms\n  losses {first_three} ...")

# %%
# Each network ends with the loss that it had alone. Don't expect ten times the speed,
# though: we removed overhead, and all the arithmetic is still there. ``vmap`` also has a
# rule. Since it runs every row at once, the function cannot use ``.item()`` or an ``if`` on
# a tensor's value. Use ``torch.where``, as in :doc:`/lessons/under_the_hood/export`.
#
# .. check:: ((together - in_turn).abs() / in_turn).max() < 1e-3
# .. check:: in_turn.max() < 0.25 and in_turn.std() > 1e-3 * in_turn.mean()
#
# When does compiling pay?
# ------------------------
# Some code is already vectorized and is still a long chain of small operations. The
# arithmetic-geometric mean of :doc:`/lessons/pendulum/pendulum_physics` is one. Every
# operation in it pays its overhead, and makes its own trip through memory.


def period(degrees):
    a, b = torch.ones_like(degrees), torch.cos(torch.deg2rad(degrees) / 2)
    for _ in range(6):
        a, b = (a + b) / 2, (a * b).sqrt()
    return 2 * torch.pi / 9.81**0.5 / a  # s, for a length of 1 m


# %%
# ``torch.compile`` fuses such chains for you, in two stages. The first records the
# function's operations as a graph, much as an export does. The second, the *backend*, turns
# the graph into kernels. On a CPU the default backend writes C++, so it needs a C++
# compiler, which you may not have, and more time than a lesson takes.
#
# So here we run the first stage only. Our own backend makes a note of each graph that it
# is handed and returns it unchanged. That speeds nothing up, but it shows what would be
# compiled, and when.

torch.compiler.reset()  # forget earlier graphs, in case you run this cell again
graphs = []


def take_notes(graph, example_inputs):
    graphs.append(graph)
    return graph.forward


noted_period = torch.compile(period, backend=take_notes)
amplitudes, graphs_so_far = torch.linspace(5, 170, 400), []
for size in [100, 100, 200, 300, 400]:
    periods = noted_period(amplitudes[:size])
    graphs_so_far.append(len(graphs))
    print(f"{size} rows, graphs so far: {len(graphs)}")

compiled_gap = (periods - exact_period(amplitudes)).abs().max()
print(f"off the exact period by {compiled_gap:.0e} s")

# %%
# The first call made a graph for exactly 100 rows, and the second reused it. A new size
# forced a **recompilation**. This time PyTorch left the size free, so later sizes cost
# nothing more. With the real backend, each new graph means another wait.
#
# .. check:: graphs_so_far == [1, 1, 2, 2, 2] and compiled_gap < 1e-4
#
# Where an export would fail, at an ``if`` on a tensor's value, ``torch.compile`` quietly
# ends the graph, lets Python decide, and starts another. That is a **graph break**, and
# nothing is fused across it.


def checked_frequency(degrees):
    seconds = period(degrees)
    if not seconds.isfinite().all():  # Python needs the value
        raise ValueError("a period is not finite")
    return 1 / seconds


torch.compiler.reset()
graphs.clear()
torch.compile(checked_frequency, backend=take_notes)(amplitudes)
pieces = len(graphs)
print(f"one call, {pieces} graphs")

# %%
# One break does little harm, but a break inside a loop can undo the whole gain. Pass
# ``fullgraph=True`` to turn every break into an error that names its line.
#
# .. check:: pieces == 2
#
# The second stage is a trade: a wait at the start, for a saving on each call. Dividing one
# by the other gives the number of calls after which it has paid. The next cell measures
# that, but **it is switched off, and did not run for this page**. If you have a C++
# compiler, set ``use_compiler`` to ``True``.

use_compiler = False


def race(name, function, rows):
    compiled = torch.compile(function, dynamic=False)
    start = time.perf_counter()
    torch.testing.assert_close(compiled(rows), function(rows))  # compiles it
    wait = time.perf_counter() - start
    before, after = microseconds(function, rows), microseconds(compiled, rows)
    calls = f"{wait * 1e6 / (before - after):.0f} calls" if after < before else "never"
    print(f"{name}: wait {wait:.1f} s, {before:.0f} -> {after:.0f} µs, pays: {calls}")


if use_compiler:
    network.eval()
    race("period, 100 rows", period, torch.linspace(5, 170, 100))
    race("period, 1,000,000 rows", period, torch.linspace(5, 170, 1_000_000))
    race("network, 160 rows", all_at_once, x)

# %%
# We switched it on and ran it separately, with PyTorch 2.13 and g++ on one core of an AMD
# EPYC, counting processor time. These rounded figures are from that run:
#
# .. list-table::
#    :header-rows: 1
#
#    * - Function
#      - Wait (s)
#      - Each call (µs)
#      - Pays after
#    * - period, 100 rows
#      - 7.5
#      - 43 → 20
#      - 330,000 calls
#    * - period, a million rows
#      - 1.2
#      - 26,000 → 700
#      - 46 calls
#    * - network, 160 rows
#      - 0.9
#      - 34 → 39
#      - never
#
# The first wait includes starting the compiler, and results are kept on disk, so a second run
# waits less. The long chain on a large tensor gained most, because one kernel reads each number
# once and stores nothing in between. Our network got slower: three operations leave little to
# fuse, and a compiled call has an overhead of its own. On a GPU the backend is another one, and
# the trade has to be measured again.
#
# What to remember
# ----------------
# - Warm up, repeat and take the median. Profile before you change anything, and time the
#   whole job afterwards.
# - Small tensors cost overhead and large ones cost arithmetic. Batches, ``vmap`` and fused
#   optimizers all remove overhead.
# - Keep the plain loop, and test the fast version against it. A wrong version often has the
#   right shape.
# - Compile last, and only what runs often enough to repay the wait.
#
# Exercises
# ---------
# .. exercise:: Remove the loop
#
# This function smooths a table of traces, by taking the mean of every run of ``width``
# readings. It is right, but slow. Make it give the same result with no Python loop over
# the rows or the readings. The checker allows 20 operations, and a larger table must not
# make more lines of Python run.
#
# .. hint:: ``traces.unfold(1, width, 1)`` is a view of every run of ``width`` readings.
#    Print its shape.


def moving_average(traces, width):
    """(rows, readings) -> (rows, readings - width + 1)"""
    # <solution>
    return traces.unfold(1, width, 1).mean(dim=2)
    # <starter>
    # starts = range(traces.shape[1] - width + 1)
    # return torch.stack([traces[:, i : i + width].mean(dim=1) for i in starts], dim=1)
    # <wrong>
    # return traces.unfold(1, width, 1).mean(dim=1)
    # </solution>


# %%
def lines_run(function, *arguments):
    """Count the lines of Python that a call runs, once for each time that they run."""
    events, earlier = Counter(), sys.gettrace()

    def note(frame, event, argument):
        events[event] += 1
        return note

    sys.settrace(note)
    try:
        function(*arguments)
    finally:
        sys.settrace(earlier)
    return events["line"]


def check_moving_average():
    for rows, readings, width in [(30, 40, 5), (1, 9, 5), (4, 60, 1)]:
        table = torch.randn(rows, readings)
        sums = nn.functional.pad(table, (1, 0)).cumsum(dim=1)
        expected = (sums[:, width:] - sums[:, :-width]) / width
        case = f"for shape ({rows}, {readings}) and width {width}"
        expect(moving_average(table, width), expected, case)
        count = len(operations(moving_average, table, width))
        assert count <= 20, f"it is right, but takes {count} operations"
    small, large = (lines_run(moving_average, torch.randn(n, n), 5) for n in (10, 200))
    assert large < small + 100, (
        f"it is right, but still loops: {small:,} lines of Python ran for a small table "
        f"and {large:,} for a large one"
    )


grade(check_moving_average)

# %%
# .. solution::
#
# ``unfold`` gives shape (rows, runs, width) without copying anything, and the mean goes over
# the last dimension. That is {{ len(operations(moving_average, traces, 5)) }} operations,
# however large the table.
#
# .. check:: len(operations(moving_average, traces, 5)) == 2

# %%
# .. exercise:: A gradient for every row
#
# ``backward()`` gives the gradient of the mean loss. To see which rows pull hardest on a
# model, you need each row's own. You are given a function,
# ``row_loss(weights, row, target)``, that returns the loss of one row. Return its gradient
# with respect to ``weights`` for every row, with no loop over the rows.
#
# .. hint:: ``torch.func.grad(f)`` is a function that returns the gradient of ``f`` with respect
#    to its first argument. In ``torch.vmap``, ``in_dims=(None, 0, 0)`` shares the first
#    argument and maps over the rows of the other two.


def row_gradients(row_loss, weights, rows, targets):
    """function, (features,), (rows, features), (rows,) -> (rows, features)"""
    # <solution>
    gradient = torch.func.grad(row_loss)
    return torch.vmap(gradient, in_dims=(None, 0, 0))(weights, rows, targets)
    # <wrong>
    # gradient = torch.func.grad(row_loss, argnums=1)
    # return torch.vmap(gradient, in_dims=(None, 0, 0))(weights, rows, targets)
    # </solution>


# %%
def check_row_gradients():
    for count, features, power in [(5, 3, 2), (4, 4, 4), (1, 2, 2), (200, 3, 2)]:

        def row_loss(weights, row, target, power=power):
            return (row @ weights - target) ** power

        weights, targets = torch.randn(features), torch.randn(count)
        rows = torch.randn(count, features)
        by_hand = power * (rows @ weights - targets).unsqueeze(1) ** (power - 1) * rows
        case = f"for {count} rows of {features} features, with loss = error ** {power}"
        expect(row_gradients(row_loss, weights, rows, targets), by_hand, case)
    used = len(operations(row_gradients, row_loss, weights, rows, targets))
    assert used < count, f"it is right, but loops: {used} operations for {count} rows"


grade(check_row_gradients)

# %%
# .. solution::
#
# ``grad`` and ``vmap`` each take a function and return one, so they nest. We wrote the loss
# of one row and got the gradients of all, without a backward pass for each. With
# ``functional_call`` inside ``row_loss``, the same two lines serve a whole network.

# %%
# .. exercise:: A number that keeps changing
#
# A compiled function is called with five lengths of pendulum. Each is a tensor with one
# element, and the last two are ``float64``. Predict how many graphs are made.
#
# .. hint:: A graph is made for inputs of a certain kind. Which of a tensor's properties would
#    a kernel need to know in advance?


def small_swing_period(length):
    return 2 * torch.pi * (length / 9.81).sqrt()


torch.compiler.reset()
graphs.clear()
noted = torch.compile(small_swing_period, backend=take_notes)
for length in [*torch.tensor([0.5, 1.0, 2.0]), *torch.tensor([3.0, 4.0]).double()]:
    noted(length)
print("graphs made:", len(graphs))

# %%
# .. solution::
#
# Two. New values in a tensor need no new graph, but a new dtype needs other kernels. Before
# each call PyTorch checks the inputs' dtypes, shapes and devices against what it compiled for.
# Those checks are a cost too, which is why compiling a very small function can slow it down.
# A plain Python number is another matter: like a size, it is first taken to be fixed, so
# changing it can force a recompilation.
#
# .. check:: len(graphs) == 2
