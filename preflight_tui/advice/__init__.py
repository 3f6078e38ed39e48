"""Hints: the likely cause of a failed probe, and its fix. Providers and toolchains add rules of their own."""
