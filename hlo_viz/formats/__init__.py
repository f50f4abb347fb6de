"""Reads and writes each input format, to and from the IR. The table of formats is in the module `load`."""
