"""The web front. The viewer draws every panel; the page arranges them and reports what users do."""
