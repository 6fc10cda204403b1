"""The user's own words: telling them from pastes and the framework's, finding rules, and choosing what is kept."""
