"""Compiling, capturing and running HLO and StableHLO."""
