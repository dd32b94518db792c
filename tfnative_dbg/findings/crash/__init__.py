"""Fatal signals and sanitizer reports. Private."""
