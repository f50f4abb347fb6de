"""A time-travel debugger for the XLA compiler."""
