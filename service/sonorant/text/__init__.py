"""From written text to the segments that an engine speaks."""
