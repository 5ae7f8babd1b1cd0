"""A seeded simulation of several writers on one table.

Each writer is a thread, but only one runs at a time. At each read, write, commit and answer, the
seed chooses who goes on. A model of the rows follows what the catalog really takes.
"""
