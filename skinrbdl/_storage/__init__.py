"""Serialization, format migrations, and the prediction-only parts of old formats."""
