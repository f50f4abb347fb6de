"""Which operand element each element of a data-movement op's result is a copy of."""
