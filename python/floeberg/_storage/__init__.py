"""Gets, puts, lists and deletes files through a table's `FileIO`."""
