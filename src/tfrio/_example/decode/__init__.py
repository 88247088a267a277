"""Payloads to columns: by a schema, or with none."""
