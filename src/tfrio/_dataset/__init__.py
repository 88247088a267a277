"""Reading: `open`, `Dataset`, the views that choose and order records, batches and resuming."""
