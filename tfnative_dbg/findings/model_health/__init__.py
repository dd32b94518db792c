"""Notes on a model whose values are all finite, and which still does not learn."""
