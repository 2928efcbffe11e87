"""Later systems to compare with. Each folder is a plug-in: a network, its objective and its policy."""
