"""The TensorBoard tab's server side. Its routes are private, and web/ is their only client."""
