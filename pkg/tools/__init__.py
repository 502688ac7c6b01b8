"""What only the commands use. The running controller imports none of it."""
