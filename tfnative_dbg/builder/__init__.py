"""Drives Bazel, and implements the actions that its rules run. Private."""
