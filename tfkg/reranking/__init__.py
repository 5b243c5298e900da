"""The second ranking stage: path rules, side features, and a network that rescores a shortlist."""
