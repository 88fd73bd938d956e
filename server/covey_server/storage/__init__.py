"""What the coordinator keeps: its database, and its copies of pools."""
