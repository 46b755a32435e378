"""OpenAI's files and batches, whose lines are requests of the other protocols."""
