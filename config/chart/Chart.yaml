apiVersion: v2
name: lbc
description: Manages AWS Application and Network Load Balancers for Kubernetes
version: 0.1.0
appVersion: 0.1.0
# Webhook match conditions are on by default from 1.28.
kubeVersion: ">=1.28.0-0"
