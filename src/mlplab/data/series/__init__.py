"""The user's own series: reading them, the windows of a backtest, and the recipe."""
