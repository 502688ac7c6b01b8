"""The journal: each change that is made, with its cause, in the log and in Events. `lbc history` reads those."""
