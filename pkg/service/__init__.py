"""Services to NLBs. `build.build_service` is the way in."""
