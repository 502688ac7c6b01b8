"""What fills a target group: the endpoint resolver, the pod-event watcher, registration, and readiness gates."""
