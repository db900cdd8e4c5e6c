"""Programs from nearly all Python to nearly all arithmetic.

    python workloads.py NAME [--anomaly] [STEPS]

Waits for a line of input, then prints the loop's processor seconds and the process's peak
resident megabytes.
"""

import random
import resource
import sys
import time

import torch
from torch import nn


def by_hand():
    field = torch.rand(64, 64, requires_grad=True)

    def step():
        (field.square().exp() - 1.5).square().mean().backward()
        with torch.no_grad():
            field.sub_(field.grad, alpha=0.1)
            field.grad.zero_()

    return step


def with_adam(model, forward):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step():
        optimizer.zero_grad()
        (forward() - 0.5).square().mean().backward()
        optimizer.step()

    return step


def unrolled_gru():
    cell, inputs = nn.GRUCell(16, 32), torch.rand(50, 8, 16)

    def forward():
        state = None
        for item in inputs:
            state = cell(item, state)
        return state

    return with_adam(cell, forward)


def convolutions():
    blocks = [(nn.BatchNorm2d(16), nn.ReLU(True), nn.Conv2d(16, 16, 3)) for _ in range(4)]
    model = nn.Sequential(nn.Conv2d(3, 16, 3), *(layer for block in blocks for layer in block))
    images = torch.rand(16, 3, 32, 32)
    return with_adam(model, lambda: model(images))


def encoder():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(128, 4, 512, batch_first=True), 4)
    tokens = torch.rand(8, 64, 128)
    return with_adam(model, lambda: model(tokens))


def random_trees():
    """Every step folds another number of words, in another order."""
    words, join = nn.Embedding(100, 16), nn.Linear(32, 16)

    def fold(size):
        if size == 1:
            return words(torch.randint(100, ()))
        left = random.randrange(1, size)
        return join(torch.cat([fold(left), fold(size - left)])).tanh()

    return with_adam(nn.ModuleList([words, join]), lambda: fold(random.randrange(5, 150)))


def leapfrog():
    """A learnt potential moves particles, so each move takes a derivative."""
    potential = nn.Sequential(nn.Linear(3, 24), nn.Softplus(), nn.Linear(24, 1, bias=False))

    def forward():
        place, speed = torch.randn(12, 3, requires_grad=True), torch.zeros(12, 3)
        for _ in range(random.randrange(10, 60)):
            energy = potential(place).sum()
            speed = speed - 0.05 * torch.autograd.grad(energy, place, create_graph=True)[0]
            place = place + 0.05 * speed
        return place

    return with_adam(potential, forward)


def count_pairs(text):
    counts = {}
    for index in range(len(text) - 1):
        pair = text[index : index + 2]
        if not pair:
            raise ValueError("the text has shrunk")
        counts[pair] = counts.get(pair, 0) + 1
    return counts


TEXT = "the quick brown fox jumps over the lazy dog " * 200


def tokenising():
    """Plain Python around one small layer, with a line that never runs."""
    layer = nn.Linear(8, 1)
    return with_adam(layer, lambda: layer(torch.tensor([*count_pairs(TEXT).values()][:8]) / 1e3))


def inference():
    model, batch = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4)), torch.rand(4, 8)

    @torch.no_grad()
    def step():
        model(batch).softmax(1).argmax(1)

    return step


WORKLOADS = {
    "tiny": (by_hand, 20_000),
    "recurrent": (unrolled_gru, 400),
    "convolutional": (convolutions, 150),
    "transformer": (encoder, 60),
    "trees": (random_trees, 400),
    "derivatives": (leapfrog, 400),
    "tokenising": (tokenising, 1500),
    "python": (lambda: lambda: count_pairs(TEXT), 2000),
    "inference": (inference, 80_000),
}

if __name__ == "__main__":
    random.seed(0)
    torch.set_num_threads(1)
    torch.autograd.set_detect_anomaly("--anomaly" in sys.argv)
    build, steps = WORKLOADS[sys.argv[1]]
    step = build()
    input("ready\n")
    start = time.process_time()
    for _ in range(int(sys.argv[-1]) if sys.argv[-1].isdigit() else steps):
        step()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(time.process_time() - start, peak / (1e6 if sys.platform == "darwin" else 1e3))
