"""The on-disk format and its tables. Never imports TensorFlow. Private."""
