"""The measurements that `benchmark.py` runs, and helpers that the scoring scripts share."""
