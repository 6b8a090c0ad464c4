"""Reading a user's file, the schema of its columns, and rows as arrays."""
