"""How records come and go. Is handed a function, and imports no model."""
