"""The views whose resume states are stored, and the code that stores them."""

import json
from itertools import islice

import tfrio

BATCH_SIZE = 3
BATCHES_BEFORE = 3  # how many are read before the state is saved
BATCHES_AFTER = 15  # how many of the rest are stored, since some views never end


def not_every_third(batch):
    return batch["id"] % 3 > 0


def filtered(view):
    return view.filter(not_every_third, columns=["id"])


def mix_until_first(datasets, weights):
    return tfrio.mix(datasets, weights, seed=7, until="first")


# These give the same records after a state as they did when it was saved.
KEPT_ORDERS = {
    "filter": filtered,
    "filter, shuffle, repeat": lambda data: filtered(data).shuffle(7).repeat(3),
    "buffer, filter, repeat": lambda data: filtered(data.shuffle(7, buffer=5)).repeat(),
    "finite mix": lambda data: mix_until_first([data.shuffle(7), data.skip(4)], [2, 1]),
    "repeated finite mix": lambda data: mix_until_first([data.shuffle(7), data], None).repeat(2),
    "endless mix": lambda data: tfrio.mix(
        [data.shuffle(7).repeat(), filtered(data).repeat()], [0.7, 0.3], seed=7
    ),
    "mix with one end": lambda data: tfrio.mix([data.shuffle(7).repeat(), data], seed=7),
    "shard, repeat": lambda data: data.shuffle(7).shard(0, 2).repeat(3),
    "repeat, take": lambda data: data.shuffle(7).repeat().take(40),
    "repeat, skip": lambda data: data.shuffle(7).repeat().skip(5),
    "take, shuffle, repeat": lambda data: data.take(6).shuffle(7).repeat(4),
}

# Version 0.2 cut a new shuffle in each epoch. Its states of these views keep only their position.
KEPT_POSITIONS = {
    "shuffle, take, repeat": lambda data: data.shuffle(7).take(6).repeat(4),
    "shuffle, skip, repeat": lambda data: data.shuffle(7).skip(10).repeat(),
    "buffer, take, repeat": lambda data: data.shuffle(7, buffer=5).take(6).repeat(4),
    "shuffle, skip, shuffle, repeat": lambda data: data.shuffle(7).skip(4).shuffle(8).repeat(3),
}

# The views that came with version 0.3.
SHARES = {"a": 0.8, "b": 0.2}
PREPARED = {
    "select": lambda data: data.select([*range(15, -1, -1)]),
    "split": lambda data: data.random_split(SHARES, seed=7)["a"],
    "grouped": lambda data: data.random_split(SHARES, seed=7, group="text")["a"].repeat(2),
    "stratified": lambda data: data.random_split(SHARES, seed=7, stratify="sometimes")["a"],
    "concat, distinct": lambda data: tfrio.concat([data.shuffle(7), data]).drop_duplicates(),
    "whole mix": lambda data: tfrio.mix([data, data.take(2)], seed=7, until="all"),
}

# For the PyTorch loader, whose states are saved in epoch 1.
LOADER_VIEWS = {
    "shuffle": lambda data: data.shuffle(7),
    "filter": lambda data: filtered(data.shuffle(7)),
    "shuffle, skip": lambda data: data.shuffle(7).skip(2),
}


def collect_ids(batches, most=BATCHES_AFTER):
    return [number for batch in islice(batches, most) for number in batch["id"].tolist()]


def make_loader(view, workers):
    """Return a stateful loader of `view`, in epoch 1."""
    from torchdata.stateful_dataloader import StatefulDataLoader

    import tfrio.torch

    dataset = tfrio.torch.IterableDataset(view, batch_size=BATCH_SIZE)
    dataset.set_epoch(1)
    return StatefulDataLoader(dataset, batch_size=None, num_workers=workers)


def write_view_states(folder):
    saved = {}
    for name, view in (KEPT_ORDERS | KEPT_POSITIONS | PREPARED).items():
        batches = view(tfrio.open(folder / "set.tfrecord")).batches(BATCH_SIZE)
        collect_ids(batches, BATCHES_BEFORE)
        saved[name] = {"state": batches.state(), "rest": collect_ids(batches)}
    (folder / "view_states.json").write_text(json.dumps(saved) + "\n")


def write_loader_states(folder):
    saved = {}
    for name, view in LOADER_VIEWS.items():
        for workers in (0, 2):
            loader = make_loader(view(tfrio.open(folder / "set.tfrecord")), workers)
            batches = iter(loader)
            next(batches)
            entry = {"state": json.loads(json.dumps(loader.state_dict()))}
            if not workers:
                entry["dataset state"] = loader.dataset.state_dict()
            saved[f"{name}, {workers} workers"] = entry | {"rest": collect_ids(batches)}
    (folder / "loader_states.json").write_text(json.dumps(saved) + "\n")
