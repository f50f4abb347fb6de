"""Has XLA compute single ops on known arrays, many in one compile. Folding, inference and the interpreter use it."""
