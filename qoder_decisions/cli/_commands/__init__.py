"""The commands. None of them imports another."""
