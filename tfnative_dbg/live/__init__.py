"""Streaming to a debug server, the server, and stepping. Private."""
