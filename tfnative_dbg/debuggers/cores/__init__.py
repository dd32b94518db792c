"""Makes a recording from the core file of a job that was never watched. Private."""
