"""Values to bytes and back. Nothing here does any I/O."""
