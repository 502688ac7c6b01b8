"""One thin reconciler for each kind."""
