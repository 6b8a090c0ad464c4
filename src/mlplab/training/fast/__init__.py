"""The fast route. Every private name of torch or Lightning that mlplab uses is in this package."""
