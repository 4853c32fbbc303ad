"""What logs hold, which scores they support, and what is wrong with them."""
