"""Every annotation, declared once: key, syntax, default, scope and help. docs/annotations.md is made from these."""
