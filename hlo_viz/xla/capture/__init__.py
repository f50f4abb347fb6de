"""Compiles a module with XLA's dumps turned on, and turns the dumps into steps."""
