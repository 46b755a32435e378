"""What to do with a row. Nothing here knows of files or journals."""
