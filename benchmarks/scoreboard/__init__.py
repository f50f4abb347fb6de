"""Plants faults in real programs, and counts how many `verify` catches."""
