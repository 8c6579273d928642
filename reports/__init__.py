"""Text, JSON, SARIF and HTML, all from the same result objects."""
