"""What a finished run has learned."""
