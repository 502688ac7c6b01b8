"""The program: commands, flags, wiring, reconcilers, webhooks and the HTTP server."""
