"""Looks at a job that is still running, from outside it. Private."""
