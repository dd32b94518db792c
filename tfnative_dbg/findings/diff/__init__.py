"""Where two recordings diverge. Private."""
