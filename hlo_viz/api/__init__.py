"""The public classes: thin values over the layers below."""
