"""`lbc migrate`: Ingresses are built, written again as Gateway API objects, and those are built and compared."""
