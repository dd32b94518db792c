"""From an op's name to a rebuilt kernel in the running process. Private."""
