"""The benchmarks. `_entries.py` holds the data that they share."""
