# The public files of this package are defs.bzl and repositories.bzl.
