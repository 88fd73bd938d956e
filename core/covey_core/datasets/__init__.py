"""Reading users' labelled data: folders, archives and tables."""
