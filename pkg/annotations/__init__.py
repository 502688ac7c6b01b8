"""Every annotation, declared once: key, syntax, default, scope and help. The reference in docs/ is made from these."""
