"""Runs a task over many rows, and carries on after a stop."""
