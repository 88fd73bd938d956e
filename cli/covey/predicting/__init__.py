"""What `covey predict` does with files, tables and cameras."""
