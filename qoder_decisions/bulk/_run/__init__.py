"""The only part of `bulk` that sends requests."""
