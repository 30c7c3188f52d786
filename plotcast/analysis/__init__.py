"""Questions about runs, answered without drawing anything."""
