"""Clients that stream with TensorFlow's own debug ops. Private."""
