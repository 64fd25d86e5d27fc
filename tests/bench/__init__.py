"""Benchmarks. Run them with ./bootstrap bench."""
