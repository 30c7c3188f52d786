"""Every way into a Store: live publishers, recordings and imported logs."""
