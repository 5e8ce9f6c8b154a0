"""
Run a model without its code
============================

Can someone use your trained network without your code, or even without PyTorch, and get
the answers that you get? Yes, to the last digit or so, provided that the file holds the
whole calculation and that you test it on inputs of another size.

.. cover::

We will put the pendulum network in a file, twice, and open each file in a new process.
Each copy must agree with the original network. The copy that runs without PyTorch
differs from it by about {{ onnx_gap.max():.0e }} s at worst.

:You will learn to: export a model with its scaling inside and a free batch size, run it
   in ONNX Runtime, and catch an export that only seems to have worked
:Read first: :doc:`/lessons/pendulum/pendulum_pitfalls` for ``ScaledModel``, and
   :doc:`/lessons/architectures/sine_lstm`
:Reading time: 30 minutes
"""

import contextlib
import io
import logging
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from groundup.exercises import expect, grade
from groundup.metrics import rms_error
from groundup.pendulum import exact_period, measure_pendulum
from groundup.plotting import BLUE, GREEN, GREY, INK, ORANGE, use_style
from groundup.scaling import ScaledModel, Standardizer
from groundup.sequences import Forecaster, sine_windows
from groundup.training import fit, predict

# sphinx_gallery_requires = ["onnx", "onnxruntime", "onnxscript"]
torch.manual_seed(0)
torch.set_num_threads(1)
use_style()
folder = Path("groundup_export_files")  # everything that this lesson writes goes here
folder.mkdir(exist_ok=True)

# %%
# A model worth keeping
# ---------------------
# First we need something to hand over. This is the network of
# :doc:`/lessons/pendulum/pendulum_period`, trained on standardized rows and then wrapped
# in a ``ScaledModel``, which takes degrees and answers in seconds. We note its answers to
# 116 questions, one for each degree of the training range.

train_x, train_y, val_x, val_y = measure_pendulum()
scale_x, scale_y = Standardizer(train_x), Standardizer(train_y)
network = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))
fit(network, scale_x(train_x), scale_y(train_y), steps=500)
model = ScaledModel(network, scale_x, scale_y)

questions = torch.arange(5.0, 121.0).unsqueeze(1)  # (116, 1), in degrees
answers = predict(model, questions)  # (116, 1), in seconds
val_error = rms_error(predict(model, val_x), val_y)
print(f"validation rms error: {val_error:.4f} s")

# %%
# That is about the stopwatch's noise of 0.01 s, so the model is as good as its data.
#
# .. check:: val_error < 0.012
#
# So far we have kept models by saving the ``state_dict``. That file holds numbers and
# their names, but not what to do with them: nothing in it says that there is a tanh. To
# use it you need the model's classes, and so Python and PyTorch. That is fine for you next
# week, and awkward for a colleague's C++ program or for a small computer beside an
# instrument.
#
# Record the calculation
# ----------------------
# PyTorch normally carries out each operation as Python reaches it, which is called **eager
# mode**. To **export** a model is to write those operations down, so that they can be
# replayed without the Python. ``torch.export.export`` calls ``forward`` once, on stand-ins
# that have the shapes of your example inputs but no values, and records every tensor
# operation. This is called **tracing**, and the record is a graph, like autograd's but made
# to be kept.

example = questions[:2]  # (2, 1); only its shape and dtype matter
model.eval()  # the mode is recorded too
fixed_program = torch.export.export(model, (example,))  # a tuple of forward's arguments

operations = [node for node in fixed_program.graph.nodes if node.op == "call_function"]
for node in operations:
    print(f"{node.name:8} = {node.target}({', '.join(map(str, node.args))})")

# %%
# Our nested modules have become a flat list of {{ len(operations) }} operations, and you
# can read the whole model in it. Subtract and divide to standardize; linear, tanh, linear;
# multiply and add to get back to seconds. Names that start with ``p_`` are parameters and
# those with ``b_`` are buffers, and their values travel with the graph. ATen is PyTorch's
# library of tensor operations.
#
# .. check:: [str(node.target).split(".")[1] for node in operations] == ["sub", "div", "linear", "tanh", "linear", "mul", "add"]
#
# Two ways to export the wrong thing
# ----------------------------------
# The result is an *exported program*, and its ``module()`` method gives something that you
# can call. Let's put our 116 questions to it.


def first_line(error):
    return textwrap.fill(str(error).strip().splitlines()[0][:76], 40)


try:
    fixed_program.module()(questions)
except (AssertionError, RuntimeError) as error:
    size_refusal = first_line(error)
print(size_refusal)

# %%
# It refuses. The example had two rows, and the export takes every size to be fixed unless
# you say otherwise. Before each call it tests such assumptions, which PyTorch calls
# *guards*. A size that may vary is called a **dynamic shape**. For each argument of
# ``forward`` we give a dictionary of the dimensions that are free: here dimension 0,
# under a name of our choice.
#
# .. check:: size_refusal != ""

any_rows = ({0: torch.export.Dim("rows")},)
program = torch.export.export(model, (example,), dynamic_shapes=any_rows)

replay, replay_gaps = program.module(), []
with torch.no_grad():
    for rows in [1, 2, 116]:
        replay_gaps.append((replay(questions[:rows]) - answers[:rows]).abs().max())
        print(f"batch of {rows:3}: off by up to {replay_gaps[-1]:.6f} s")

# %%
# Now any number of rows will do. The first mistake at least raised an error. The second
# does not: it is to export ``network``, the part that we trained, rather than ``model``.
#
# .. check:: max(replay_gaps) < 2e-6

bare_program = torch.export.export(network, (example,), dynamic_shapes=any_rows)
with torch.no_grad():
    bare_answers = bare_program.module()(questions)

print("      whole model   network alone")
for row in [5, 55, 105]:
    whole, bare = answers[row, 0], bare_answers[row, 0]
    print(f"{questions[row, 0]:3.0f}°{whole:11.2f} s{bare:16.2f}")

# %%
# The file's user sends degrees, and the network takes them for standard deviations. Its
# answers have the right shape and could pass for seconds, yet their rms error is
# {{ rms_error(bare_answers, answers):.1f }} s. Whatever happens outside ``forward`` is
# left behind, so put the scaling inside, so that the file takes and returns real units.
#
# .. check:: rms_error(bare_answers, answers) > 1
#
# Run it without the training code
# --------------------------------
# A test in this process proves little, because all our classes are still defined here. So
# we save the program and the questions, and write a script that has never heard of
# ``ScaledModel``.

torch.export.save(program, folder / "period.pt2")
np.save(folder / "questions.npy", questions.numpy())

pt2_script = """\
import numpy as np
import torch

model = torch.export.load("period.pt2").module()
with torch.no_grad():
    answers = model(torch.from_numpy(np.load("questions.npy")))
np.save("answers.npy", answers.numpy())
print("answered", len(answers), "questions")
"""

# %%
# ``run_alone`` writes a script to the folder and runs it in a new Python process, just as
# if you had typed ``python`` and its name in a terminal. ``sys.executable`` is the Python
# that is running this lesson.


def run_alone(name, script, *arguments):
    (folder / name).write_text(script)
    command = [sys.executable, name, *arguments]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=120
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    return done.stdout.strip()


print(run_alone("ask_pt2.py", pt2_script))
pt2_gap = (torch.from_numpy(np.load(folder / "answers.npy")) - answers).abs()
print(f"off by at most {pt2_gap.max():.6f} s")

# %%
# The new process built no layers and got the same answers.
#
# .. check:: pt2_gap.shape == (116, 1) and pt2_gap.max() < 2e-6
#
# .. warning:: ``torch.export.load`` can run code that is hidden in a file, so load only
#    files that you trust. A ``.pt2`` file may also fail to load in a later release of
#    PyTorch. Keep the ``state_dict`` and the code as the original, and treat exports as
#    copies that you can make again.
#
# Run it without PyTorch
# ----------------------
# That script still imports PyTorch, a large package to install for
# {{ sum(p.numel() for p in model.parameters()) }} parameters. **ONNX** is an open file format
# for graphs like ours. A much smaller library, ONNX Runtime, runs such files from Python,
# C, C#, Java or JavaScript.
#
# The converter is talkative. It logs that torchvision, which we don't use, is missing, and
# it passes on three warnings about PyTorch's own internals. None is about our model, so we
# hide exactly those. Any other warning will still reach us. You can skim this cell: it
# only makes a ``with`` block inside which those messages are dropped.


@contextlib.contextmanager
def without_log(logger_name, words):
    def is_news(record):
        return words not in record.getMessage()

    logging.getLogger(logger_name).addFilter(is_news)
    try:
        yield
    finally:
        logging.getLogger(logger_name).removeFilter(is_news)


@contextlib.contextmanager
def without_known_noise():
    registry = "torch.onnx._internal.exporter._registration"
    with without_log(registry, "torchvision is not"), warnings.catch_warnings():
        # Two deprecated calls that PyTorch makes itself:
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)
        warnings.filterwarnings("ignore", "_check_is_size", FutureWarning)
        # nn.LSTM refreshing its private list of its own parameters:
        warnings.filterwarnings("ignore", ".*_flat_weights", UserWarning)
        yield


# %%
# ``torch.onnx.export`` traces the model as before and translates each operation. The other
# program will address the input and the output by name, so we name them. By default the
# parameters go to a second file, which is easy to leave behind; ``external_data=False``
# keeps everything in one, and works up to 2 GB.


def to_onnx(model, example, name):
    with without_known_noise():
        torch.onnx.export(
            model.eval(),
            (example,),
            folder / name,
            dynamic_shapes=any_rows,
            input_names=["questions"],
            output_names=["answers"],
            external_data=False,
            verbose=False,
        )


to_onnx(model, example, "period.onnx")

# %%
# The script that runs it works on NumPy arrays, which must have the dtype of the example,
# ``float32``. It ends by looking in ``sys.modules``, Python's list of everything that the
# process has imported, directly or not.

onnx_script = """\
import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or it may send usage data to its maker
import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
(answers,) = session.run(["answers"], {"questions": np.load("questions.npy")})
np.save("answers.npy", answers)
print("input shape:", session.get_inputs()[0].shape)
print("torch imported:", "torch" in sys.modules)
"""


def ask_onnx(name, questions):
    np.save(folder / "questions.npy", questions.numpy())
    report = run_alone("ask_onnx.py", onnx_script, name)
    return torch.from_numpy(np.load(folder / "answers.npy")), report


onnx_answers, onnx_report = ask_onnx("period.onnx", questions)
onnx_gap = (onnx_answers - answers).abs()
print(onnx_report)
print(f"off by at most {onnx_gap.max():.1e} s")

# %%
# No PyTorch, a first dimension called ``rows``, and the same answers. They need not be the
# same bit for bit, because ONNX Runtime has its own tanh and adds up in its own order. To
# judge the difference, draw it beside the error that the model had anyway.
#
# .. check:: "torch imported: False" in onnx_report and "['rows', 1]" in onnx_report
# .. check:: onnx_answers.shape == answers.shape and onnx_gap.max() < 2e-6

own_error = (answers - exact_period(questions)).abs()
bare_gap = (bare_answers - answers).abs()

figure, axes = plt.subplots(figsize=(5.6, 4))
axes.plot(questions, bare_gap, color=ORANGE)
axes.plot(questions, own_error, "--", color=GREY)
axes.plot(questions, onnx_gap, "o", color=BLUE, markersize=3)
axes.text(5, 9, "exported without its scaling, against the model", color=ORANGE)
axes.text(5, 0.03, "the model, against the exact period", color=GREY)
axes.text(5, 1.2e-6, "in ONNX Runtime, against the model", color=BLUE)
axes.set_yscale("symlog", linthresh=1e-7)  # logarithmic, but with room for zero
axes.set(ylim=(-5e-8, 70), yticks=[0, 1e-6, 1e-4, 1e-2, 1])
axes.set(xlabel="amplitude (°)", ylabel="size of the difference (s)")
plt.show()

# %%
# .. description:: Three differences against amplitude, on a logarithmic scale. An export
#    without its scaling is off by seconds. The model's own error is a few thousandths of a
#    second. The ONNX copy differs from the model by zero or by a few ten-millionths.
#
# The dots line up because ``float32`` numbers between 2 and 4 come in steps of
# :math:`2^{-22}`, about {{ 2**-22:.1e }}. The copy is either exactly right or off in the last
# digit, thousands of times below the model's typical error. So compare an export with a
# tolerance, and never with ``==``.
#
# .. check:: own_error.mean() > 2000 * onnx_gap.max() and (onnx_gap[answers > 2.001] % 2**-22 == 0).all()
#
# .. note:: To help with debugging, the file records the line of source code behind each
#    operation, with its path on your disk. Bear that in mind before you publish one.
#
# An export that only seems to work
# ---------------------------------
# Now a model with more inside, the LSTM of :doc:`/lessons/architectures/sine_lstm`. One
# window looks like the natural example to give. We ask for a free number of rows, exactly
# as before, and then send the file all 108 validation windows.

windows, targets, val_windows, val_targets = sine_windows()
forecaster = Forecaster()
fit(forecaster, windows, targets, steps=50)
forecasts = predict(forecaster, val_windows)  # (108, 1)

stage = "exporting"
try:
    to_onnx(forecaster, windows[:1], "one_row.onnx")  # an example of shape (1, 12, 1)
    print("exported without complaint")
    stage = "running the file"
    ask_onnx("one_row.onnx", val_windows)
    print("108 windows were accepted")
except RuntimeError as error:
    print(f"failed when {stage}:", *str(error).splitlines()[-2:], sep="\n")

# %%
# In PyTorch 2.13 the export reports success, and the file then takes one row and no other
# number. (If your release prints something else, it has mended this.) The cause is that a
# size of 1 is special. It broadcasts, so operations treat it differently from other sizes,
# and a trace that has seen 1 may hold for 1 alone. A test on the example would have
# passed, and the first person to send two rows would have met the error.
#
# So give the example at least two of everything that is meant to vary.

to_onnx(forecaster, windows[:2], "forecaster.onnx")
onnx_forecasts, forecast_report = ask_onnx("forecaster.onnx", val_windows)
forecast_gap = (onnx_forecasts - forecasts).abs().max()
single_forecast, _ = ask_onnx("forecaster.onnx", val_windows[:1])
single_gap = (single_forecast - forecasts[:1]).abs().max()

print(forecast_report)
print(f"108 windows: off by at most {forecast_gap:.1e}")
print(f"  1 window:  off by {single_gap:.1e}")

# %%
# This file takes many windows or one. Their length is still fixed at 12, since we freed
# only dimension 0. Make this your test of every export: in the program that will really
# run it, on real rows, at sizes other than the example's, against the eager model.
#
# .. check:: "['rows', 12, 1]" in forecast_report and "torch imported: False" in forecast_report
# .. check:: onnx_forecasts.shape == (108, 1) and max(forecast_gap, single_gap) < 1e-5
# .. check:: rms_error(onnx_forecasts, val_targets) < 0.15
#
# Decisions belong in tensors
# ---------------------------
# The pendulum network is badly wrong beyond its training range, and the user of a file has
# no way to know where that is. A careful model would refuse such questions. Here is the
# obvious way to write one.


class Refusing(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, degrees):
        if ((degrees < 5) | (degrees > 120)).any():
            raise ValueError("outside the training range")
        return self.model(degrees)


# A failed trace logs a note and dumps its half-made graph. The error says enough.
note = without_log("torch.fx.experimental.symbolic_shapes", "Unable to find user code")
try:
    with note, contextlib.redirect_stderr(io.StringIO()):
        torch.export.export(Refusing(model).eval(), (example,))
except RuntimeError as error:
    branch_refusal = first_line(error)
print(branch_refusal)

# %%
# Python must choose one side of an ``if``, and the stand-ins have no values to choose by.
# The message calls this a *data-dependent* expression, and ``u0`` is its name for the unknown
# value. An ``if`` on a setting or on a fixed
# size is fine, which is why the shape check inside ``Standardizer`` gave no trouble: it was
# passed once, during the trace, and is not in the graph.
#
# .. check:: branch_refusal != ""
#
# To keep a decision, make it a tensor operation. ``torch.where`` takes two results and
# picks between them element by element. Our model will answer ``nan`` outside its
# training range.


class Guarded(Refusing):  # the same __init__, with a new forward
    def forward(self, degrees):
        inside = (degrees >= 5) & (degrees <= 120)  # (rows, 1) of True and False
        return torch.where(inside, self.model(degrees), torch.nan)


guarded = torch.export.export(
    Guarded(model).eval(), (example,), dynamic_shapes=any_rows
).module()
everywhere = torch.arange(0.0, 176.0).unsqueeze(1)
with torch.no_grad():
    guarded_answers = guarded(everywhere)
for degrees in [60, 120, 121, 170]:
    print(f"{degrees:3}°: {guarded_answers[degrees, 0]:.3f} s")

# %%
# The refusal is now part of the graph, and goes wherever the file goes. Compare what its
# user would see with and without it.
#
# .. check:: guarded_answers[121:].isnan().all() and guarded_answers[:5].isnan().all()
# .. check:: (guarded_answers[5:121] - answers).abs().max() < 2e-6

with torch.no_grad():
    unguarded_answers = replay(everywhere)

figure, axes = plt.subplots()
axes.plot(everywhere, guarded_answers, color=GREEN, linewidth=5)
axes.plot(everywhere[120:], unguarded_answers[120:], color=ORANGE)
axes.plot(everywhere, exact_period(everywhere), "--", color=INK, linewidth=1.2)
axes.text(5, 2.5, "guarded: answers only here", color=GREEN)
axes.text(175, 2.85, "unguarded:\ncarries on", color=ORANGE, ha="right", va="top")
axes.text(168, 5.3, "exact", color=INK, ha="right")
axes.set(xlabel="amplitude (°)", ylabel="period (s)")
plt.show()

# %%
# .. description:: Period against amplitude. The guarded program follows the exact curve
#    from 5° to 120° and then stops. The unguarded one carries on, and falls ever further
#    below the exact curve.
#
# A gap in the results makes someone ask a question, whereas a plausible number that is
# {{ exact_period(170) - unguarded_answers[170, 0]:.1f }} s short at 170° does not. Note that
# ``torch.where`` computes both results for every row. For a choice between two costly
# branches there is ``torch.cond``, which records both and runs one.
#
# .. check:: exact_period(170) - unguarded_answers[170, 0] > 1
#
# What to remember
# ----------------
# - A ``state_dict`` holds the numbers. An export also holds the operations, and so runs
#   without your code: a ``.pt2`` file in PyTorch, an ONNX file without it.
# - Only the tensor operations in ``forward`` are recorded. Put the scaling there, write
#   decisions with ``torch.where``, and call ``eval()`` first.
# - Sizes are fixed unless you name them in ``dynamic_shapes``. Give an example with at
#   least two rows.
# - An export can be wrong and raise no error. Run it in a new process, at other
#   batch sizes, and compare it with the eager model.
#
# Exercises
# ---------
# .. exercise:: Export any model for use
#
# Write a function that takes a model fresh from training and one row of input, of shape
# (1, ...), and returns an exported program. The program must accept any number of rows and
# give the answers that ``predict`` gives. The checker tries models with other kinds of layer.
#
# .. hint:: ``torch.cat`` makes two rows out of one. And which mode is a model in when
#    training has just ended?


def export_for_use(model, row):
    # <solution>
    two_rows = torch.cat([row, row])
    return torch.export.export(model.eval(), (two_rows,), dynamic_shapes=any_rows)
    # <wrong>
    # two_rows = torch.cat([row, row])
    # return torch.export.export(model, (two_rows,), dynamic_shapes=any_rows)
    # </solution>


# %%
def check_export_for_use():
    for model, shape in [
        (nn.Sequential(nn.Linear(3, 8), nn.Dropout(0.5), nn.Linear(8, 2)), (3,)),
        (nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4)), (2, 6)),
    ]:
        program = export_for_use(model, torch.randn(1, *shape))
        assert isinstance(program, torch.export.ExportedProgram), (
            "return what torch.export.export returns"
        )
        for rows in [1, 7]:
            x = torch.randn(rows, *shape)
            try:
                result = program.module()(x)
            except (AssertionError, RuntimeError) as error:
                advice = f"it refuses {rows} row(s); check dynamic_shapes"
                raise AssertionError(f"{advice}\n{first_line(error)}") from None
            case = f"with {type(model[1]).__name__} (check the mode) and {rows} row(s)"
            expect(result, predict(model, x), case)


grade(check_export_for_use)

# %%
# .. solution::
#
# The mode is one more Python decision that the trace fixes permanently. Exported in
# training mode, dropout goes on dropping units in the file, and batch normalization
# makes each row's answer depend on the rows sent with it. Neither raises an error.

# %%
# .. exercise:: Two kinds of noise
#
# This model imitates a stopwatch by adding noise, once from NumPy and once from PyTorch.
# After the export we call it three times on the same input. Predict which of its two
# outputs will change from call to call.
#
# .. hint:: How many times does the Python code in ``forward`` run?

rng = np.random.default_rng(0)


class Stopwatch(nn.Module):
    def forward(self, seconds):
        from_numpy = seconds + 0.01 * rng.normal()
        from_torch = seconds + 0.01 * torch.randn_like(seconds)
        return torch.cat([from_numpy, from_torch])


two_seconds = torch.tensor([2.0])
stopwatch = torch.export.export(Stopwatch(), (two_seconds,)).module()
readings = torch.stack([stopwatch(two_seconds) for _ in range(3)])  # (3, 2)
for from_numpy, from_torch in readings:
    print(f"NumPy {from_numpy:.4f} s, PyTorch {from_torch:.4f} s")

# %%
# .. solution::
#
# Only PyTorch's. ``torch.randn_like`` is a tensor operation, so it is in the graph and draws
# again in each call. NumPy ran once, during the trace, and the graph kept its result as a
# constant. The same silent freezing happens to the time of day, a counter, or a setting
# read from a file. Anything that must vary has to be an input of ``forward``.
#
# .. check:: len(readings[:, 0].unique()) == 1 and len(readings[:, 1].unique()) == 3
