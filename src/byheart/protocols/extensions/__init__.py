"""The routes that are byheart's own."""
