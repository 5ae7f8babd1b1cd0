"""What each call does, in plain functions. One that changes a table gives a `Step`."""
