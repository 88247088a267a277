"""Train a small network on the digits, from TFRecord files, and report its test accuracy.

python examples/train_digits.py
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader

import tfrio
import tfrio.torch

EPOCHS = 15


def write_digits(folder):
    """Four images in five are for training."""
    digits = np.load(Path(__file__).parent / "data" / "digits.npz")
    is_test = np.arange(len(digits["label"])) % 5 == 0
    for name, rows in (("train", ~is_test), ("test", is_test)):
        columns = {"image": digits["image"][rows], "label": digits["label"][rows].astype(np.int64)}
        tfrio.write(folder / f"{name}.tfrecord", columns, shards=2)


def train(model, source):
    dataset = tfrio.torch.IterableDataset(tfrio.open(source).shuffle(seed=0), batch_size=64)
    loader = DataLoader(dataset, batch_size=None, num_workers=2, persistent_workers=True)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        dataset.set_epoch(epoch)
        for batch in loader:
            loss = torch.nn.functional.cross_entropy(model(batch["image"] / 16), batch["label"])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()


@torch.no_grad()
def accuracy(model, source):
    dataset = tfrio.torch.Dataset(tfrio.open(source))
    right = sum(
        int((model(batch["image"] / 16).argmax(1) == batch["label"]).sum())
        for batch in DataLoader(dataset, batch_size=128)
    )
    return right / len(dataset)


def main():
    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = torch.nn.Sequential(
        torch.nn.Flatten(), torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
    )
    with tempfile.TemporaryDirectory() as name:
        write_digits(folder := Path(name))
        train(model, folder / "train.tfrecord")
        print(f"test accuracy {accuracy(model, folder / 'test.tfrecord'):.1%}")


if __name__ == "__main__":
    main()
