"""ZeroMQ: opening sockets safely, reading them on the loop, and the sidecar's own three."""
