"""Making AWS match a stack. Start with `loop`, which calls `observe`, `plan`, `execute` and `conclude` in turn."""
