"""How often the lineage of ops is right, by three oracles that the matcher cannot see."""
