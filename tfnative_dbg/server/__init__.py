"""The debug server, and stepping a job from it. Private."""
