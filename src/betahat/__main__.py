"""`python -m betahat` is the `betahat` command."""

from betahat.cli import main

main()
