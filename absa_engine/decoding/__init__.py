"""The decoding loop, and the strategies that steer it."""
