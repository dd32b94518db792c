"""NaNs and infinities. Private."""
