"""The command line: files in, text out. Heavy imports wait until a command runs."""
