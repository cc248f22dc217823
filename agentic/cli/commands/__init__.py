"""One module for each small group of commands. `agentic.cli.app` lists them."""
