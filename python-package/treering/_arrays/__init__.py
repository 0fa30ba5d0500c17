"""Arrays and tensors of any library, in host or GPU memory."""
