"""Plants faults in real programs, and counts how many `verify` catches. Run it with `python -m benchmarks.scoreboard`."""
