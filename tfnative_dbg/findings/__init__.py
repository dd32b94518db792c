"""One module for each diagnosis that a recording supports. Private."""
