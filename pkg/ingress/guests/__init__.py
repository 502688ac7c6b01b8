"""Two clusters behind one ALB. docs/tasks/new-cluster.md describes the move from one to the other.

host              the owner's group: whom it invites, and which deleted members must stay for their sake
host_stack        the changes that it may not make meanwhile
listeners         what the owner's listeners leave to guests: priorities, ports and certificates
security_groups   which of the ALB's the guests' nodes admit, and the sources that a take-over keeps
shifts            the share of the owner's requests that goes to a guest's target groups
visit             the guest's side: whether it is invited, where its rules may stand, and the take-over
"""
