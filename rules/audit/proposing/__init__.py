"""Runs the proposers over an audit's disagreements, and queues their fixes."""
