"""Immutable programs, the same for every dialect, and the records of what passes did to them."""
