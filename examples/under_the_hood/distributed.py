"""
Two processes, one gradient
===========================

If two processes each see only half of the training rows, can they learn the network that
one process learns from all of them? Yes, step for step, as long as they average their
gradients and the average is a fair one.

.. cover::

This is how a model is trained on eight GPUs, or on eight hundred. The ideas are all
there with two processes on a laptop's CPU, so we will start two real ones. We compare
them with an ordinary run in one process. After {{ steps }} steps, the largest
difference in any parameter is about {{ distance["together"][-1]:.0e }}.

:You will learn to: start processes with ``torchrun``, train with
   ``DistributedDataParallel``, share out the rows, and check the result against one process
:Read first: :doc:`/lessons/training/batches` and :doc:`/lessons/training/checkpoints`
:Reading time: 35 minutes
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DistributedSampler

from groundup.exercises import expect, grade
from groundup.metrics import mean_squared_error, rms_error
from groundup.pendulum import exact_period, measure_pendulum
from groundup.plotting import BLUE, GREEN, INK, ORANGE, PURPLE, SHADE, use_style
from groundup.scaling import Standardizer
from groundup.training import predict, train_step

torch.manual_seed(0)
torch.set_num_threads(1)
use_style()

# %%
# A gradient can be computed in pieces
# ------------------------------------
# The loss is a mean over rows, so its gradient is the mean of the rows' gradients. Cut the
# rows into equal parts, called **shards**, and the gradient is also the mean of the shards'
# gradients. Nothing says that those must be computed in the same place.
#
# We use the rows of :doc:`/lessons/pendulum/pendulum_period`, and sort them so that one shard
# has all the small swings and the other all the large ones. You would normally shuffle. We
# want two halves that disagree, so that any failure to combine them is plain to see.

degrees, seconds, _, _ = measure_pendulum()
order = degrees[:, 0].argsort()
degrees, seconds = degrees[order], seconds[order]
scale_x, scale_y = Standardizer(degrees), Standardizer(seconds)  # from all 160 rows
x, y = scale_x(degrees), scale_y(seconds)


def new_network():
    return nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))


def gradient(network, x, y):
    """Return the gradient of the loss as one vector, with 193 entries."""
    loss = mean_squared_error(network(x), y)
    return parameters_to_vector(torch.autograd.grad(loss, network.parameters()))


# %%
# ``parameters_to_vector`` lays tensors end to end, so that we can compare whole networks with
# one subtraction. Try the idea here first, with no second process. We print the last of the
# 193 entries, which belongs to the output's bias.

torch.manual_seed(0)
network = new_network()
whole = gradient(network, x, y)
small, large = gradient(network, x[:80], y[:80]), gradient(network, x[80:], y[80:])

print(f"small swings {small[-1]:7.4f}")
print(f"large swings {large[-1]:7.4f}")
print(f"their mean   {(small[-1] + large[-1]) / 2:7.4f}")
print(f"all rows     {whole[-1]:7.4f}")

# %%
# The two shards pull in opposite directions, and their mean is the gradient of all the rows.
#
# .. check:: small[-1] * large[-1] < 0 and ((small + large) / 2 - whole).abs().max() < 1e-5
#
# That is all there is to **data-parallel** training. Each process keeps a complete copy of the
# network and finds the gradient of its own shard. They average their gradients, and each takes
# the same step. Copies that start equal therefore stay equal, without ever being sent again.
#
# Here is the answer that they must reproduce: one process, all the rows, and a record of the
# parameters after every step.

steps = 150
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
one_process = []
for _ in range(steps):
    train_step(network, optimizer, x, y)
    one_process.append(parameters_to_vector(network.parameters()).detach())
one_process = torch.stack(one_process)  # (steps, 193)

# %%
# One script, run twice
# ---------------------
# A **process** is a running program with memory of its own, so ours will share no variables
# with this lesson or with each other. Both run the same script, which we write in three
# parts. The only thing that tells them apart is a number, the **rank**, 0 or 1. The number of
# processes is the **world size**.
#
# ``init_process_group`` waits until all of them have turned up, and connects them. Gloo is
# the library that carries messages between CPUs. To see it work we try an **all-reduce**, in
# which every process contributes a tensor and every process receives the sum.

joining = """
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector

rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group(
    "gloo",
    store=dist.FileStore("addresses", world_size),  # a file in which to find each other
    rank=rank,
    world_size=world_size,
    timeout=timedelta(seconds=60),  # how long to wait for the other
)
number = torch.tensor(10.0 + rank)
dist.all_reduce(number)  # in place
"""

# %%
# The second part is the training loop, and it has one new line. ``DistributedDataParallel``,
# **DDP** for short, wraps the network and does two things. When it is made, it copies rank 0's
# parameters to everyone. And during each ``backward()`` it all-reduces the gradients and divides
# by the world size, so the optimizer finds the average in ``.grad``. To test the first of
# those, we give each process a different seed. Ignore ``together`` and ``loss_weight`` for
# now; they are for later experiments.

training = """
x, y, steps = torch.load("rows.pt")

def train(rows, together=True, loss_weight=1.0):
    torch.manual_seed(rank)
    network = nn.Sequential(nn.Linear(1, 64), nn.Tanh(), nn.Linear(64, 1))
    model = DistributedDataParallel(network)  # the new line
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    path, gradients = [], []
    model.train()
    for _ in range(steps):
        optimizer.zero_grad()
        prediction = model(x[rows]) if together else network(x[rows])
        loss = loss_weight * nn.functional.mse_loss(prediction, y[rows])
        loss.backward()  # the processes talk here
        gradients.append(parameters_to_vector(p.grad for p in model.parameters()))
        optimizer.step()
        path.append(parameters_to_vector(model.parameters()).detach())
    return {"path": torch.stack(path), "first gradient": gradients[0],
            "state": network.state_dict()}
"""

# %%
# Starting processes takes seconds, so the last part runs all our experiments in one go: the
# right way, two mistakes, and a repair. We will go through them in turn. Each process saves
# its results under its own name.

experiments = """
half = torch.arange(160).split([80, 80])[rank]
uneven = torch.arange(160).split([140, 20])[rank]
results = {
    "number": number,
    "process id": os.getpid(),
    "together": train(half),
    "bypassed": train(half, together=False),
    "uneven": train(uneven),
    "weighted": train(uneven, loss_weight=world_size * len(uneven) / 160),
}
torch.save(results, f"rank_{rank}.pt")
dist.barrier()  # nobody leaves until everybody has finished
dist.destroy_process_group()
"""

# %%
# Start them with torchrun
# ------------------------
# ``torchrun`` starts the copies of a script, tells each its ``RANK`` and ``WORLD_SIZE``, and
# stops them all if one fails. It is the same as ``python -m torch.distributed.run``. On a
# computer network that you trust, the usual command is short, and the script then needs only
# ``dist.init_process_group("gloo")``:
#
# .. code-block:: console
#
#    $ torchrun --standalone --nproc-per-node=2 train.py
#
# We add some settings, because that command opens a port on every network that your computer
# is connected to, with no password. The port serves the **rendezvous**, at which the processes
# swap addresses. Ours meet through files instead. Gloo then talks over **loopback**, the
# network that never leaves the computer, on free ports that the operating system picks.

loopback_names = {"darwin": "lo0", "win32": "Loopback Pseudo-Interface 1"}
settings = {
    "GLOO_SOCKET_IFNAME": loopback_names.get(sys.platform, "lo"),
    "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",  # open no port for the rendezvous
    "OMP_NUM_THREADS": "1",  # one thread for each process
}
torchrun = [
    *[sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"],
    *["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--rdzv-endpoint=meeting"],
    *["--local-addr=127.0.0.1", "--log-dir=logs"],
]

# %%
# A mistake in distributed code often shows as a wait that never ends, so we set a time limit.
# Everything happens in a temporary folder, which also keeps the meeting files of two runs
# apart. (The launch has been tested on Linux only.)


def launch(folder):
    command, environment = [*torchrun, "worker.py"], os.environ | settings
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=environment, **output) as launcher:
        try:
            log, _ = launcher.communicate(timeout=100)
        finally:
            launcher.terminate()  # if it is still running, it stops its workers too
    if launcher.returncode != 0:
        raise RuntimeError(log)


with tempfile.TemporaryDirectory() as folder:
    Path(folder, "worker.py").write_text(joining + training + experiments)
    torch.save((x, y, steps), Path(folder, "rows.pt"))
    launch(folder)
    ranks = [torch.load(Path(folder, f"rank_{rank}.pt")) for rank in range(2)]

for rank, results in enumerate(ranks):
    print(f"rank {rank} put in {10 + rank} and got back {results['number']:.0f}")

# %%
# Each process knew only its own number, and both ended with the sum. They can talk.
#
# .. check:: [results["number"].item() for results in ranks] == [21, 21]
# .. check:: len({os.getpid(), ranks[0]["process id"], ranks[1]["process id"]}) == 3
#
# Did they take our steps?
# ------------------------
# We ask three questions of each experiment, each answered by the largest difference among the
# 193 numbers. Was rank 0's first gradient that of all the rows? Did the two copies end up
# equal? And did they end up where one process did?

distance, gradient_gap, copies_gap = {}, {}, {}


def report(name):
    first, second = ranks[0][name], ranks[1][name]
    gradient_gap[name] = (first["first gradient"] - whole).abs().max()
    copies_gap[name] = (first["path"] - second["path"])[-1].abs().max()
    distance[name] = (first["path"] - one_process).abs().amax(dim=1)  # (steps,)
    print(f"first gradient off by   {gradient_gap[name]:.0e}")
    print(f"the copies differ by    {copies_gap[name]:.0e}")
    print(f"final parameters off by {distance[name][-1]:.0e}")


report("together")

# %%
# The copies are identical, although they began from different seeds and never saw the same
# row. They match our own run to rounding, since a mean of two means adds the same numbers in
# another order.
#
# .. check:: gradient_gap["together"] < 1e-5 and copies_gap["together"] == 0
# .. check:: distance["together"].max() < 1e-4
#
# Mistake 1: going round the wrapper
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# The script has two names for the same parameters, ``network`` and its wrapper ``model``. In
# the second experiment the loop calls ``network``. It is an easy slip when you add DDP to a
# loop that you already have, and it raises no error.

report("bypassed")

# %%
# DDP gets ready to average during the wrapper's forward pass. That never ran, so each process
# trained alone. Let's load what each of them saved, and look at what it learned.
#
# .. check:: copies_gap["bypassed"] > 0.1 and distance["bypassed"][-1] > 0.1
# .. check:: (ranks[0]["bypassed"]["first gradient"] - small).abs().max() < 1e-5

amplitudes = torch.linspace(5, 120, 231).unsqueeze(1)
exact = exact_period(amplitudes)


def curve(rank, name):
    loaded = new_network()
    loaded.load_state_dict(ranks[rank][name]["state"])
    return scale_y.undo(predict(loaded, scale_x(amplitudes)))  # in seconds


figure, panels = plt.subplots(2, sharex=True, sharey=True, figsize=(5.6, 5.2))
for axes, name in zip(panels, ["bypassed", "together"], strict=True):
    axes.axvspan(5, degrees[79, 0], color=SHADE)
    axes.plot(amplitudes, curve(0, name), color=BLUE, linewidth=4, label="rank 0")
    axes.plot(amplitudes, curve(1, name), color=ORANGE, label="rank 1")
    axes.plot(amplitudes, exact, "--", color=INK, linewidth=1, label="exact")
    axes.set(ylabel="period (s)", ylim=(1.7, 2.88))
panels[0].set_title("Gradients not averaged: two networks, each half right")
panels[1].set_title("Gradients averaged: one network")
panels[0].text(7, 2.72, "rank 0's rows", color=BLUE)
panels[0].text(degrees[79, 0] + 2, 2.72, "rank 1's rows", color=ORANGE)
panels[1].legend(loc="upper left")
panels[1].set(xlabel="amplitude (°)")
plt.show()

# %%
# .. description:: Two panels of period against amplitude. Above, without averaging, rank 0's
#    network follows the exact curve only over the small swings and rank 1's only over the large
#    ones. Below, with averaging, the two coincide and follow it throughout.
#
# Alone, rank 0 misses the exact curve by {{ rms_error(curve(0, "bypassed"), exact):.2f }} s rms.
# With averaging it misses by {{ rms_error(curve(0, "together"), exact):.3f }} s, having learned
# about large swings purely from the other's gradients. With shuffled shards the mistake would be
# much harder to see: both losses would fall, and the saved network would simply have learned from
# half the data. So test that the copies are equal.
#
# .. check:: rms_error(curve(0, "bypassed"), exact) > 5 * rms_error(curve(0, "together"), exact)
# .. check:: rms_error(curve(1, "bypassed")[:80], exact[:80]) > 2 * rms_error(curve(1, "bypassed")[130:], exact[130:])
# .. check:: rms_error(curve(0, "together"), exact) < 0.02
#
# Mistake 2: an unfair average
# ^^^^^^^^^^^^^^^^^^^^^^^^^^^^
# That test is not enough. In the third experiment rank 0 has 140 rows and rank 1 has 20, as might
# happen if each read its own file.

report("uneven")

# %%
# The copies agree perfectly, and both are wrong. DDP gives each *process* an equal say, so each of
# rank 1's rows counts seven times as much as one of rank 0's. They are minimizing a different loss
# from the one we meant. The same happens with equal shards of padded sequences, when each process
# averages over its own number of unmasked values.
#
# .. check:: copies_gap["uneven"] == 0 and gradient_gap["uneven"] > 0.1 and distance["uneven"][-1] > 0.02
#
# To repair it, multiply each process's loss by its share of the rows, and by the world size to
# cancel DDP's division. That was the fourth experiment.

report("weighted")

# %%
# We are back to rounding. Here are all four experiments, at every step.

step_numbers = torch.arange(1, steps + 1)
figure, axes = plt.subplots()
for name, words, colour, style, shift in [
    ("bypassed", "wrapper bypassed", ORANGE, "-", 1.6),
    ("uneven", "uneven shards", PURPLE, "--", 0.6),
    ("weighted", "uneven, weighted", GREEN, "--", 1.8),
    ("together", "equal shards", BLUE, "-", 0.55),
]:
    axes.semilogy(step_numbers, distance[name], style, color=colour)
    axes.text(steps + 3, shift * distance[name][-1], words, color=colour, va="center")
axes.set(xlim=(0, 1.42 * steps), ylim=(1e-9, 10), xticks=range(0, steps + 1, 50))
axes.set_title("Two processes against one")
axes.set(xlabel="step", ylabel="largest parameter difference")
plt.show()

# %%
# .. description:: The largest difference between rank 0's parameters and one process's, step by
#    step, on a logarithmic scale. The two mistakes are far off from the first step. Equal shards,
#    and uneven shards with weighted losses, stay several powers of ten lower throughout.
#
# Either mistake shows in the very first step, and is thousands of times larger than rounding. So you
# need no long run to check distributed code. Compare one gradient with one process's, with dropout
# off. Batch normalization will also spoil the match, because each process takes the statistics of
# its own rows; on GPUs, ``nn.SyncBatchNorm`` shares them.
#
# .. check:: gradient_gap["weighted"] < 1e-5 and distance["weighted"].max() < 1e-4
# .. check:: min(gradient_gap["uneven"], gradient_gap["bypassed"]) > 5000 * max(gradient_gap["together"], gradient_gap["weighted"])
# .. check:: min(distance["uneven"][0], distance["bypassed"][0]) > 0.005
#
# Dealing out the rows
# --------------------
# With mini-batches you don't cut the shards yourself. You give each process's ``DataLoader`` a
# ``DistributedSampler``, in place of ``shuffle=True``. Every process shuffles the row numbers in
# the same way, and takes every second one, starting from its rank. The sampler normally asks the
# group for the rank and world size. If we supply them, we can watch it here, on nine rows.

samplers = [
    DistributedSampler(range(9), num_replicas=2, rank=rank) for rank in range(2)
]
deals = []
for epoch in range(2):
    for sampler in samplers:
        sampler.set_epoch(epoch)  # without this, every epoch has the same order
    deals.append([list(sampler) for sampler in samplers])
    for rank, rows in enumerate(deals[-1]):
        print(f"epoch {epoch}, rank {rank}: {rows}")

# %%
# Nine rows were dealt as five and five, so one row is used twice. The sampler does that to give
# all processes the same number of steps. Otherwise one would reach a last ``backward()`` and wait
# for an all-reduce that the other never joins. A repeated row hardly matters in training, but it
# biases a validation score, so don't score through this sampler.
#
# .. check:: all(len(a) == len(b) == 5 and set(a + b) == set(range(9)) for a, b in deals) and deals[0] != deals[1]
#
# Note too that ``batch_size`` counts the rows of one process. Two processes with batches of 32 take
# the steps of one with batches of 64, and half as many of them in an epoch.
#
# From one laptop to many machines
# --------------------------------
# We gained no speed here. A step of this network is mostly overhead, as
# :doc:`/lessons/under_the_hood/speed` showed, and each process pays all of that and the messages
# too. DDP is worth it when one GPU is already kept busy by its share of a batch.
#
# The loop stays as it is, except that each batch moves to the GPU, as in
# :doc:`/lessons/under_the_hood/devices`. The rest changes around it, and none of what follows was
# run for this page.
# Each machine, or *node*, runs the same command, which names one of them as the meeting place:
#
# .. code-block:: console
#
#    $ torchrun --nnodes=2 --nproc-per-node=4 --rdzv-id=my-job \
#        --rdzv-backend=c10d --rdzv-endpoint=first-node:29400 train.py
#
# Each process takes one GPU, chosen by ``LOCAL_RANK``, its number within its own machine. NCCL, which
# carries messages between NVIDIA cards, replaces Gloo.
#
# .. code-block:: python
#
#    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
#    torch.cuda.set_device(device)
#    dist.init_process_group("nccl")
#    model = DistributedDataParallel(network.to(device), device_ids=[device.index])
#
# - The messages are neither encrypted nor authenticated. Use a private network.
# - Every process must reach every all-reduce, in the same order. If one stops early on its own
#   validation loss, the others hang or fail, so all-reduce the loss and let them decide alike.
# - Let only rank 0 print and write checkpoints. Save ``network.state_dict()``, as we did: the
#   wrapper's own has ``module.`` in front of every name, and won't load into a plain network.
# - DDP needs the whole model to fit on each GPU. When it doesn't,
#   ``torch.distributed.fsdp.fully_shard`` divides the parameters among them as well.
#
# What to remember
# ----------------
# - Every process runs the same script on its own shard. DDP starts the copies equal and averages
#   their gradients, so they stay equal.
# - Call the wrapper, and not the network inside it.
# - The average is over processes. Give them equal shards, or weight their losses.
# - Before a long run, compare one gradient with that of a single process.
#
# This is the last lesson, and it ends on the habit that the course began with: before you trust a
# model, try it on a question whose answer you know. To go on with a problem of your own, start
# from :doc:`/lessons/evaluation/your_own_data`.
#
# Exercises
# ---------
# .. exercise:: One score from many shards
#
# Each process has scored its own validation rows, and the shards differ in size. The only way to
# combine results is an all-reduce, which adds up one tensor from each process. Write what a process
# should send, given its errors, and how it turns the sum into the rms error of all the rows.
#
# .. hint:: Means and square roots don't add. What does? The tensor that you send can hold more
#    than one number.


def to_send(errors):
    """One process's errors, of shape (rows,) -> a tensor of a few numbers."""
    # <solution>
    return torch.tensor([errors.square().sum(), len(errors)])
    # <wrong>
    # return torch.tensor([errors.square().mean(), 1.0])
    # </solution>


def rms_from(total):
    """The sum of what all the processes sent -> the rms error."""
    # <solution>
    return (total[0] / total[1]).sqrt()
    # </solution>


# %%
def check_shared_score():
    for sizes in [[35, 5], [20, 20], [7, 1, 12]]:
        shards = [(1 + rank) * torch.randn(size) for rank, size in enumerate(sizes)]
        sent = [to_send(errors) for errors in shards]
        assert all(torch.is_tensor(t) and t.shape == sent[0].shape for t in sent), (
            "every process must send a tensor of the same shape"
        )
        errors = torch.cat(shards)
        expected = rms_error(errors, torch.zeros_like(errors))
        expect(rms_from(sum(sent)), expected, f"for shards of {sizes} rows")


grade(check_shared_score)

# %%
# .. solution::
#
# Send the sum of squares and the count, and divide afterwards. In a real script the line between
# the two functions is ``dist.all_reduce(total)``. Every process gets the same score, so all of them
# make the same decision about when to stop.

# %%
# .. exercise:: A seed for each process
#
# It seems tidy to give each process's sampler its own seed. Predict how many of the 160 rows the two
# of them then see between them in one epoch.
#
# .. hint:: Each still gets 80 rows. What is the chance that neither process gets a
#    given row?

seen = set()
for rank in range(2):
    seen.update(DistributedSampler(range(160), num_replicas=2, rank=rank, seed=rank))
print(f"{len(seen)} different rows")

# %%
# .. solution::
#
# About three quarters: here {{ len(seen) }}. The samplers never talk. They avoid each other's rows only
# because they deal from the same shuffle, and with different shuffles each misses a given row half the
# time. Give all the samplers one seed. It is dropout and augmentation that should have a seed for each
# process.
#
# .. check:: 108 <= len(seen) <= 132
