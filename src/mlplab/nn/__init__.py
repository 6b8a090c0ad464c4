"""Plain torch modules: networks, preprocessing, heads, losses, metrics and the stack of members."""
