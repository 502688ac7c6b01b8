"""`lbc list`: the load balancers of an account and Region. `listing` has the steps."""
