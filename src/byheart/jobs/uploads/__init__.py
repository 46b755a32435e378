"""The files that a server's clients upload, and the batches that it runs on them in the background."""
