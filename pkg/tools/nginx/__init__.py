"""`lbc migrate --from-nginx`. `migration.py` lists the steps, and is the place to start reading."""
