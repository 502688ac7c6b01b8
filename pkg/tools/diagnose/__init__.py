"""Reading a real cluster and account to say what is wrong: `lbc explain` and `lbc doctor`."""
