"""The running controller: start-up, wiring, watches, the audit and the HTTP server."""
