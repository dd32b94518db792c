"""From `FILE:LINE=text {expr}` to a line of C++. Private."""
