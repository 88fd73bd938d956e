"""The task kind `boxes`."""
