"""What surrounds the panels: the runs and their workers, findings, pages and charts."""
