"""What the Ingress, Service and Gateway builders have in common."""
