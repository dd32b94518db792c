"""The installed wheel, the toolchain and the cache. Private."""
