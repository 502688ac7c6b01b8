"""IAM: what each call needs, whether a policy allows that, and the hook that refuses the call if not."""
