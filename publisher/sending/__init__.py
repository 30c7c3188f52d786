"""From the logging call to the viewers: the outbox, the sender thread and its endpoints."""
