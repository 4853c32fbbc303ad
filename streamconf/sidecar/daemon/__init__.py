"""What `serve` adds to a `Sidecar`: configuration, signals, a log and systemd."""
