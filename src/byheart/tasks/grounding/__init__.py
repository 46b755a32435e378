"""Fields whose values must stand in the row: the model only chooses, and code normalises."""
