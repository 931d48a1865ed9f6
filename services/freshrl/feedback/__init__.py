"""The feedback network (FNN), its buffer and training, and the reward shaper. No I/O."""
