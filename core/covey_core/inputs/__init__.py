"""The kinds of input. `base.py` is their interface, and `kinds.py` lists them."""
