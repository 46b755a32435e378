"""Stored tasks on a server's own models, for a client that waits."""
