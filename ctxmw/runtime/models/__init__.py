"""What is published about models and those who serve them. `catalog.facts` looks one up."""
