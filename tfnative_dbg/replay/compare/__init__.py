"""Finds the op of a saved call whose result depends on XLA, oneDNN or Grappler."""
