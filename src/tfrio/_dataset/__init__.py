"""Datasets: which records, in what order, decoded how; and writing any of them."""
