"""The scikit-learn face: validate, encode, call the core, convert back."""
