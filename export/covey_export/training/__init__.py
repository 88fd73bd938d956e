"""The trainers: each turns labelled data into a pool."""
