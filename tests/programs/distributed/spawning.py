"""Starts its own two ranks, by the start method that the argument names."""

import sys
from pathlib import Path

import torch.distributed as dist
import torch.multiprocessing as mp
from parallel import finish, train


def work(rank, store):
    dist.init_process_group("gloo", store, rank=rank, world_size=2)
    train("ddp")
    finish()


if __name__ == "__main__":
    store = Path("store").absolute()
    store.unlink(missing_ok=True)
    mp.start_processes(work, (store.as_uri(),), nprocs=2, start_method=sys.argv[1])
