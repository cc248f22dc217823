"""Speed targets. A public module, but for `harness`, is a benchmark with `measure(rounds)`."""
