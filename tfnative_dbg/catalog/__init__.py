"""What the wheel's ops and kernels are. Private."""
