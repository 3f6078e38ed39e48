"""The Textual console and watch mode. Each draws an open project and forwards keys to it."""
