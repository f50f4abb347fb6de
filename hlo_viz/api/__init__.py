"""The public classes, which are thin wrappers around the layers below."""
