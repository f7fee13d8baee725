"""Triton kernels. None is specialised on a batch's size or shape, so a new batch never waits for a compiler."""
