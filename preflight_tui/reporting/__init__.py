"""A view as text, JSON, JUnit or Markdown, and the wording that these share with the console."""
