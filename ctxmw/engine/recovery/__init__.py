"""What is changed before a rejected request is sent again. `attempts` chooses among these."""
