"""What the builders have in common. A builder turns objects and looked-up facts into a Stack, with no I/O of its own."""
