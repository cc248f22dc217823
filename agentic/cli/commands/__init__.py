"""One module for each command, under its name. `agentic.cli.app` lists them."""
