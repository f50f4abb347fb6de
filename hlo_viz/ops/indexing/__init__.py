"""Maps each element of the result of a data-movement op to the operand element that it is a copy of."""
