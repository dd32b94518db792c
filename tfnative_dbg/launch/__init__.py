"""Runs a script in a child process, with kernels swapped and watched. Private."""
