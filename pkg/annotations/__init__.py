"""Every annotation, declared once: key, syntax, default, merge rule and help. docs/annotations.md is made from these."""
