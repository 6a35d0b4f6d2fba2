"""The index: which files are sources, their stored blocks, and keyword search over them."""
