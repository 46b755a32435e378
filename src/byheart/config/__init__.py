"""The settings, each declared once, and the cores and memory of the host."""
