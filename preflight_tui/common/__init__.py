"""The vocabulary and plumbing that every layer shares."""
