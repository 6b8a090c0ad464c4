"""Hydra finds launchers and sweepers only in this namespace, and imports them for every command."""
