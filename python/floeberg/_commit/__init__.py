"""A change, its validation, its snapshot, and the one loop that commits.

An operation reads a `View` and gives a `Step`. A `Draft` applies a transaction's steps to one state
of the table, and `loop.commit` applies them to later states until the catalog takes them.
"""
