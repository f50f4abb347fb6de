"""Builds StableHLO for what lowerings have in common: static ops where sizes are known, dynamic ones where not."""
