"""What agents and the coordinator say to each other, and the token that introduces them."""
