"""Making the changes of a decision, or in a dry run recording them."""
