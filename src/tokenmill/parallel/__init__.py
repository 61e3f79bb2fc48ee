"""Running tasks on several cores or machines, and partitioning their results by key."""
