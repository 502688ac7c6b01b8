"""End-to-end and contract tests. They run against the sandbox, or against a user's own cluster and account."""
