"""Fish Speech 1.4, 1.5 and the Agent: a Dual-AR language model over the Firefly codec."""
