"""Finds which instruction of one program is which instruction of another."""
