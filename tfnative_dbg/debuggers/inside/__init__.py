"""Runs in a debugger's own Python, which has only the standard library. Private."""
