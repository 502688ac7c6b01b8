"""The judge: one pure function that checks a change against what the objects ask for. Start with `judge`."""
