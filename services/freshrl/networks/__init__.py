"""State encoders and the tensors that they read. No I/O."""
