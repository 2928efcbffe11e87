"""The YAML configs that ship with mmsimt."""
