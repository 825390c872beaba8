"""The models, behind one interface. Engines know nothing of HTTP."""
