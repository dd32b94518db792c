"""Starts gdb and lldb on a script. Private."""
