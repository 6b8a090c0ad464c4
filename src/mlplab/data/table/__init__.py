"""The user's own table as a DataModule."""
