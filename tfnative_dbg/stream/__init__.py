"""The protocol, and the job's side of streaming to a debug server. Private."""
