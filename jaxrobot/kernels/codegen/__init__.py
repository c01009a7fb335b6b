"""From the scalar graph to machine code."""
