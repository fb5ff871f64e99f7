"""Run the command line as `python -m semsearch`."""

from semsearch.cli import main

main()
