"""Wrappers around TensorFlow's Python functions, in place while a watch runs. Private."""
