"""Runs the command line as `python -m objbayes`."""

from objbayes.cli.main import main

main(prog_name="objbayes")
