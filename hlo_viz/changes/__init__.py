"""What a pass changed: the diff of two programs, its single rewrites, and a node's history."""
