"""Splits a diff into what a person would call single changes: a fusion made, a call inlined, a subgraph replaced."""
