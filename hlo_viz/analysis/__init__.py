"""Matching and diff, history, value inference and verification."""
