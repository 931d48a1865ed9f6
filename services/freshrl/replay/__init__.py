"""The replay buffer. No I/O."""
