"""Fuzzes a kernel: drives the harness, and makes findings of what fails. Private."""
