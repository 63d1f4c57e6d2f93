"""The public face for tensors: `model.generate`'s conventions on our loop."""
