"""The `absa-engine` command. Torch is imported only once a model is needed."""
