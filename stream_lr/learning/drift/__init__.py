"""Whether the relationship or the cost has changed."""
