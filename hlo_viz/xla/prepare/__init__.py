"""The edits and checks that turn any snapshot into a module that XLA accepts. `stages` gives their order."""
