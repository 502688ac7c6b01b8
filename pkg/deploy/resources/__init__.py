"""One module for each kind of resource. It reads, compares, creates, updates, deletes and describes that kind."""
