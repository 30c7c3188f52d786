"""On one host: discovery, inproc and IPC sockets, and shared memory."""
