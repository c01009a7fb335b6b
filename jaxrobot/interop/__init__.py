"""Other people's programs and formats. Each module imports its library, so import it by name."""
