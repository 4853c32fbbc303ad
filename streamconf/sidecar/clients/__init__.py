"""The other end of a sidecar's sockets."""
