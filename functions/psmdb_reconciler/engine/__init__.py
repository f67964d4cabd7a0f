"""Runs the functions: routes hints, reads, probes, writes and keeps the state."""
