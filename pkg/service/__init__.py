"""Services to NLBs. `build.build_stack` is the way in."""
