"""Benchmarks against a server in another process, on loopback. Run them with `make bench`."""
