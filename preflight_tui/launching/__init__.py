"""A launch: admitting it, holding it, telling the operator, and recording its agent."""
