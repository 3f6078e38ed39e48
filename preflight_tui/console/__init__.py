"""The Textual console, and its read-only twin, watch mode."""
