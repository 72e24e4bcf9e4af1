"""What a trial is worth. Each objective turns the user's goals into the one cost that a method minimises."""
