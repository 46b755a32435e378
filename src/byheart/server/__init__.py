"""The HTTP server. What a body means is for protocols/ to say, and batches run in jobs/."""
