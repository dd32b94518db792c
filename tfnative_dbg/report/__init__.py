"""A recording as JSON and for the terminal. Private."""
