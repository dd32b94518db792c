"""Rewrites a file of TensorFlow's, as LLVM IR, so that it can run in place of its stock build."""
