"""Delivery, as messages in and messages out. It opens no socket."""
