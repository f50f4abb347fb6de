"""The text of attributes, literals and types in HLO and in MLIR."""
