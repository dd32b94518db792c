"""Runs a saved kernel call by itself. Private."""
