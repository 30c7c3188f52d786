"""What logs by itself once it is set up: timers, garbage collection and `watch`."""
