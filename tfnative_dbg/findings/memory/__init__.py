"""How much memory a job that ran out of it had, and what held it."""
