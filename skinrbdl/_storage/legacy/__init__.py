"""Parts that only migrated models contain. They predict, and have no fitting code."""
