"""Between hosts, over EPGM. Each interface has a helper process that owns its sockets."""
