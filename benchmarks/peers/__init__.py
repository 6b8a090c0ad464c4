"""The same work as other tools do it, each written as its own documentation advises."""
