"""Measure students on benchmarks, and compare them."""
