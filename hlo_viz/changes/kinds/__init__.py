"""Sorts the rewrites of a pass into kinds: what each kind is called, and where it happened."""
