"""The LightningModule, its callbacks, the fast route, and the function that fits a config."""
