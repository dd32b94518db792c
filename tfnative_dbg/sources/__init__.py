"""C++ sources: TensorFlow's, and the user's own. Private."""
