"""Calls that make no progress. Private."""
