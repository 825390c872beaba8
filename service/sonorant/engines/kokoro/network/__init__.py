"""The Kokoro network as torch modules. Signals are time-major, [rows, channels], with no batch."""
