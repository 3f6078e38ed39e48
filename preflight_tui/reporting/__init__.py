"""A view as text, JSON, JUnit or Markdown, and hints for known failures."""
