"""Trains on each rank with "ddp", "fsdp" or "flat", and prints its loss and how often it talked."""

import sys

import torch
import torch.distributed as dist
from torch import nn


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16))
        self.mean, self.scale = nn.Linear(16, 1), nn.Linear(16, 1)
        self.history = []

    def forward(self, x, step):
        hidden = self.body(x).tanh()
        hidden = hidden * 2
        scale = self.scale(hidden).sigmoid()
        loss = (self.mean(hidden) * scale - x[:, :1]).square().mean()
        self.history.append(loss.item())
        return loss


def wrap(model, strategy):
    if strategy == "ddp":
        return nn.parallel.DistributedDataParallel(model)
    if strategy == "flat":
        from torch.distributed.fsdp import FullyShardedDataParallel

        options = {"device_id": torch.device("cpu"), "use_orig_params": True}
        model.body = FullyShardedDataParallel(model.body, **options)
        return FullyShardedDataParallel(model, **options)
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    fully_shard(model.body, mesh=mesh)
    return fully_shard(model, mesh=mesh)


def train(strategy):
    torch.manual_seed(0)
    model = wrap(Forecaster(), strategy)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    torch.manual_seed(dist.get_rank())
    for step in range(60):
        loss = model(torch.randn(16, 8), step)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    calls = dist.group.WORLD._get_sequence_number_for_group()
    sys.stdout.write(f"rank {dist.get_rank()}: loss {loss.item()!r}, {calls} collectives\n")


def finish():
    """Call it once the model is gone. DDP that outlives its group may deadlock as it frees it:
    it holds the GIL and joins a thread of gloo that needs the GIL."""
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    train(sys.argv[1])
    finish()
