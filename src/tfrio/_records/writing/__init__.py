"""From frames to a published dataset."""
