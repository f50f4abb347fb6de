"""Benchmarks of speed and memory. Each prints its table in docs/performance.md."""
