"""The task kind `classes`: one label for each input."""
