"""The run that a Publisher belongs to: its id, config, summary, provenance and outcome."""
