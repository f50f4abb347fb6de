"""One format a file or folder, to and from the IR."""
