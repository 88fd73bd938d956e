"""Pictures labelled with boxes."""
