"""What spawned processes run, which they must be able to import."""

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader

import tfrio
import tfrio.torch


def doubled(example):
    return example | {"twice": example["id"] * 2}


def widened(example):
    """Large enough that a batch crosses through shared memory."""
    return {"id": np.full(1 << 13, example["id"])}


def train_as_rank(rank, folder):
    """Every step is a collective, so a rank with a batch more than the other would time out."""
    dist.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    view = tfrio.open(f"{folder}/data.tfrecord").shuffle(0).shard(rank, 2, remainder="drop")
    dataset = tfrio.torch.IterableDataset(view, batch_size=4)
    seen, steps = torch.zeros(33), 0
    for batch in DataLoader(dataset, None, num_workers=2, multiprocessing_context="fork"):
        step = torch.bincount(batch["id"], minlength=33).float()
        dist.all_reduce(step)
        seen, steps = seen + step, steps + 1
    dist.destroy_process_group()
    torch.save((seen, steps), f"{folder}/rank{rank}.pt")
