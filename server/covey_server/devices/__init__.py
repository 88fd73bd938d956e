"""The devices of the fleet, whichever pools they serve."""
