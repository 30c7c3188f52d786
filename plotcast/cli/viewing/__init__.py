"""A viewer process, from its options to its exit status."""
