"""Ways to learn from examples, and the trial that chooses among them."""
