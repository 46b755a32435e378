"""Holds an answer to a schema, a pattern, some choices or a grammar."""
