"""One module per verb of the `mlplab` command. Each imports what it needs when it runs."""
