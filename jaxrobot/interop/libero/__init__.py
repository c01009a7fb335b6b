"""The real LIBERO, in processes of its own environment."""
