"""The VPC as the controller needs it: subnets, certificates, network interfaces and the shared security groups."""
