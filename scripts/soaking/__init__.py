"""The soak test: a job, its viewers and a relay under seeded faults."""
