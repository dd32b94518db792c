"""Finds out, when something has gone wrong, what only the program's Python knows of it."""
