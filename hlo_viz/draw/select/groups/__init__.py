"""Divides a large module into nested groups of nodes, in the order in which data flows through them."""
