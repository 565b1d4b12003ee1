"""The .tok file: its container, the Spec's sections, and the flat export."""
