"""How a sidecar is doing, and the ways to ask it."""
