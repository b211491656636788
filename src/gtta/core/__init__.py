"""The plan, the engine that runs it, and the protocols that every modality implements."""
