"""What spawned processes run, which they must be able to import."""

import os
import signal

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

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


def train_with_checkpoints(source, cache, workers, folder, killed_at):
    """Trains on the digits from the folder's checkpoint, if it has one, and logs every batch.

    After step `killed_at` the process and its workers are killed, with no chance to clean up.
    """
    os.setsid()  # a process group of its own
    torch.set_num_threads(1)
    records = tfrio.open(source, cache=cache)
    view = records.shuffle(0, buffer=100 if source.endswith(".gz") and not cache else None)
    dataset = tfrio.torch.IterableDataset(view, 256, drop_last=True)
    loader = StatefulDataLoader(dataset, None, num_workers=workers)
    torch.manual_seed(0)
    model = torch.nn.Linear(64, 10)
    first_epoch = step = 0
    if os.path.exists(checkpoint := f"{folder}/checkpoint.pt"):
        first_epoch, step, loader_state, weights = torch.load(checkpoint)
        loader.load_state_dict(loader_state)
        model.load_state_dict(weights)
    for epoch in range(first_epoch, 3):
        dataset.set_epoch(epoch)
        for batch in loader:
            model.zero_grad()
            scores = model(batch["image"].flatten(1) / 16)
            torch.nn.functional.cross_entropy(scores, batch["label"].long()).backward()
            for weight in model.parameters():
                weight.data -= weight.grad
            with open(f"{folder}/log", "a") as log:
                print(epoch, batch["id"].tolist(), file=log)
            step += 1
            torch.save((epoch, step, loader.state_dict(), model.state_dict()), checkpoint)
            if step == killed_at:
                os.killpg(0, signal.SIGKILL)
