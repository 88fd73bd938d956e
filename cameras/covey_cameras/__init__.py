"""Where frames and sounds come from, and where results go. It knows no client and no server."""
