"""Builds the StableHLO that several lowerings need. It uses static ops if sizes are known, and dynamic ops if not."""
