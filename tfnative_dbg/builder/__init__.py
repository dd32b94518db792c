"""Drives Bazel, and serves the actions that its rules run. Private."""
