"""What `train` and `cv` share."""
