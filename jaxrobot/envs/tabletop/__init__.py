"""LIBERO's tabletop tasks, batched."""
