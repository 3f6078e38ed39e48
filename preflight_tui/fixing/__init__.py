"""Finding, by trial, the smallest change to the settings that clears a block. Only the operator starts this."""
