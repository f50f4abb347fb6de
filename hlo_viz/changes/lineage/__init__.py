"""Which ops do the work of each op after a step, and which were only made to serve it."""
