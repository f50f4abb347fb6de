"""The rules that give an op's result types from its operands and attributes."""
